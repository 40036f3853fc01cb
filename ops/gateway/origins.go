package gateway

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
)

// checkHost refuses the names that a hostile site could point at the gateway.
func (g *Gateway) checkHost(r *http.Request) error {
	name := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" || slices.Contains(g.options.Hosts, name) {
		return nil
	}
	return schema.Errorf(schema.CodeForbidden, "the gateway does not answer to the name %q; --host would allow it", schema.Clip(name, 256))
}

// ParseHost returns a name as checkHost compares it.
func ParseHost(text string) (string, error) {
	parsed, err := url.Parse("//" + text)
	if err != nil || parsed.Host != text || parsed.Hostname() == "" || strings.ContainsAny(text, "*,") {
		return "", errors.New("must be one name, such as drover.example.com")
	}
	return strings.ToLower(parsed.Hostname()), nil
}

// checkOrigin covers reads and WebSockets too, which http.CrossOriginProtection lets through.
func (g *Gateway) checkOrigin(w http.ResponseWriter, r *http.Request) error {
	origin := r.Header.Get("Origin")
	w.Header().Add("Vary", "Origin")
	switch _, host, _ := strings.Cut(origin, "://"); {
	case slices.Contains(g.options.Origins, origin):
		w.Header().Set("Access-Control-Allow-Origin", origin)
	case origin != "" && !strings.EqualFold(host, r.Host):
		return schema.Errorf(schema.CodeForbidden, "pages of %q may not call the gateway; --origin would allow them", schema.Clip(origin, 256))
	}
	return nil
}

// ParseOrigin returns a site as browsers name it.
func ParseOrigin(text string) (string, error) {
	parsed, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	if err == nil {
		usualPort, web := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
		if origin := parsed.Scheme + "://" + parsed.Host; web && parsed.Host != "" && origin == parsed.String() && !strings.ContainsAny(origin, "*,") {
			return strings.TrimSuffix(origin, usualPort), nil
		}
	}
	return "", errors.New("must be one site with no path, such as https://app.example.com")
}

// allowCalls answers a browser's preflight.
func allowCalls(w http.ResponseWriter) {
	w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID")
	w.Header().Set("Access-Control-Max-Age", "3600")
	w.WriteHeader(http.StatusNoContent)
}
