// Package proxy is the way out of a sandbox. It forwards an agent's model calls
// and swaps the sandbox's own token for the real secret, which never goes in.
package proxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"
)

// maxConnections keeps one sandbox from using up the worker's descriptors.
const maxConnections = 128

// credentials are the headers in which vendors take a secret.
var credentials = []struct{ header, prefix string }{
	{"X-Api-Key", ""},
	{"Authorization", "Bearer "},
	{"X-Goog-Api-Key", ""},
}

// Model is a provider's API.
type Model struct {
	// URL is the base URL. Its path goes in front of each request's.
	URL string
	// Routes are the http.ServeMux patterns that are forwarded.
	Routes []string
	// Secret is called for each request. The agent sees its error.
	Secret func() (string, error)
}

// Proxy serves one sandbox.
type Proxy struct {
	url, token string
	secret     func() (string, error)
	log        zerolog.Logger
	routes     *http.ServeMux
	forwarder  *httputil.ReverseProxy
	transport  *http.Transport
	server     *http.Server
	cancel     context.CancelFunc
	served     chan struct{}
	conns      sync.WaitGroup
}

// Serve forwards the model calls that arrive on the listener, until Close. It
// owns the listener, and closes it on an error too.
func Serve(listener net.Listener, model Model, log zerolog.Logger) (*Proxy, error) {
	p := &Proxy{
		url:    "http://" + listener.Addr().String(),
		token:  "drover-" + rand.Text(),
		secret: model.Secret,
		log:    log,
		routes: http.NewServeMux(),
		served: make(chan struct{}),
	}
	provider, err := p.configure(model)
	if err != nil {
		listener.Close()
		return nil, err
	}
	errorLog := stdlog.New(debugWriter{log}, "", 0)
	p.transport = http.DefaultTransport.(*http.Transport).Clone()
	p.transport.DisableCompression = true
	p.forwarder = &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(provider) },
		Transport:     p.transport,
		FlushInterval: -1,
		ErrorLog:      errorLog,
		ErrorHandler:  p.unreachable,
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	p.server = &http.Server{
		Handler:                      http.HandlerFunc(p.admit),
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		ConnState:                    p.track,
		ErrorLog:                     errorLog,
		ReadHeaderTimeout:            time.Minute,
		MaxHeaderBytes:               64 << 10,
		DisableGeneralOptionsHandler: true,
	}
	go func() {
		defer close(p.served)
		if err := p.server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error().Err(err).Msg("the model proxy stopped")
		}
	}()
	return p, nil
}

func (p *Proxy) configure(model Model) (provider *url.URL, err error) {
	// The parser's own error would quote the URL, which can hold a password.
	provider, err = url.Parse(model.URL)
	if err != nil || provider.Host == "" || provider.Scheme != "http" && provider.Scheme != "https" {
		return nil, errors.New("the provider's URL must have the form http(s)://host[/path]")
	}
	if model.Secret == nil {
		return nil, errors.New("the provider has no secret")
	}
	defer func() {
		// ServeMux reports a bad pattern in no other way.
		if problem := recover(); problem != nil {
			err = fmt.Errorf("bad model route: %v", problem)
		}
	}()
	for _, route := range model.Routes {
		p.routes.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) { p.forward(w, r, provider.User) })
	}
	return provider, nil
}

// URL is the base URL for the agent. It has no path.
func (p *Proxy) URL() string { return p.url }

// Token is what the agent presents in place of the secret.
func (p *Proxy) Token() string { return p.token }

// Close cuts the calls under way and waits for them. It is safe to call twice.
func (p *Proxy) Close() error {
	p.cancel()
	err := p.server.Close()
	<-p.served
	p.conns.Wait()
	p.transport.CloseIdleConnections()
	return err
}

func (p *Proxy) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		p.conns.Add(1)
	case http.StateClosed, http.StateHijacked:
		p.conns.Done()
	}
}

func (p *Proxy) admit(w http.ResponseWriter, r *http.Request) {
	if _, route := p.routes.Handler(r); route == "" || !plain(r) {
		p.log.Debug().Str("method", r.Method).Str("path", r.URL.Path).Msg("refused a request from the sandbox")
		refuse(w, http.StatusForbidden, "permission_error", "the sandbox may reach only its model's API")
		return
	}
	p.routes.ServeHTTP(w, r)
}

// plain says whether a request names a path here, and one that no server further
// on could take for another.
func plain(r *http.Request) bool {
	name := r.URL.Path
	return r.Method != http.MethodConnect && strings.HasPrefix(r.RequestURI, "/") &&
		path.Clean(name) == name && !strings.ContainsAny(name, `\;%`)
}

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, user *url.Userinfo) {
	out := r.Clone(r.Context())
	// An upgraded connection would be a tunnel that no route limits.
	out.Header.Del("Upgrade")
	out.Header.Del("Connection")
	presented := map[string]string{}
	for _, c := range credentials {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(c.header)), []byte(c.prefix+p.token)) == 1 {
			presented[c.header] = c.prefix
		}
		out.Header.Del(c.header)
	}
	if len(presented) == 0 {
		refuse(w, http.StatusUnauthorized, "authentication_error", "the request lacks this sandbox's token")
		return
	}
	secret, err := p.secret()
	if err != nil {
		// On a 401, Claude Code retries and hides the text.
		refuse(w, http.StatusForbidden, "authentication_error", err.Error())
		return
	}
	if user != nil {
		password, _ := user.Password()
		out.SetBasicAuth(user.Username(), password)
	}
	for header, prefix := range presented {
		out.Header.Set(header, prefix+secret)
	}
	// Otherwise the server closes the request's body at the answer's first byte,
	// and the transport, if still reading it, drops the stream.
	_ = http.NewResponseController(w).EnableFullDuplex()
	p.forwarder.ServeHTTP(w, out)
}

func (p *Proxy) unreachable(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		p.log.Warn().Err(err).Msg("cannot reach the model provider")
	}
	refuse(w, http.StatusBadGateway, "api_error", "the worker cannot reach the model provider")
}

// refuse answers in a shape that the vendors' clients all read.
func refuse(w http.ResponseWriter, status int, kind, message string) {
	type detail struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Type  string `json:"type"`
		Error detail `json:"error"`
	}{"error", detail{kind, message}})
}

type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
