package config

import (
	"slices"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

// A CLI has settings of its own that choose a provider, and a session does not see them. Ignoring
// them would send a prompt to the vendor that the user has chosen to avoid. So the provider follows
// them where it can, and otherwise refuses every launch.

// user is the person whose settings count in a local run. It is zero on a fleet.
func (o Options) user() harness.Host {
	if !o.HostLogin {
		return harness.Host{}
	}
	return harness.Host{Env: o.Getenv, Home: o.Getenv("HOME"), Project: o.Project}
}

// routedProvider is the provider of an agent whose configuration describes none.
func (o Options) routedProvider(spec harness.Spec) *Provider {
	api := o.usualAPI(spec.APIs)
	if spec.Route == nil {
		return o.usualProvider(api)
	}
	host := o.user()
	host.Env = o.Getenv
	route, err := spec.Route(host, api.Name)
	if i := slices.IndexFunc(spec.APIs, func(api harness.ModelAPI) bool { return api.Name == route.Provider }); i >= 0 {
		api = spec.APIs[i]
	}
	o.Getenv = func(name string) string {
		if value, set := route.Env[name]; set {
			return value
		}
		return host.Env(name)
	}
	provider := o.usualProvider(api)
	if err == nil {
		err = checkRoute(spec, route, provider)
	}
	// A key in the environment comes before the command, and a login after it.
	usesKey := slices.ContainsFunc(api.KeyEnvs, func(name string) bool { return name != api.LoginEnv && o.isSet(name) })
	if err == nil && route.KeyCommand != "" && !usesKey {
		err = schema.Errorf(schema.CodeUnsupported,
			"%s takes its key from a command (%s), which Drover does not run: give it as provider.key_command in the configuration",
			spec.Program, route.KeyCommand)
	}
	if err != nil {
		provider.Secret = refusal(err)
	}
	return provider
}

// holdToRoute makes a configured provider refuse every launch if the host's settings choose another.
func holdToRoute(provider *Provider, spec harness.Spec, host harness.Host) {
	if spec.Route == nil {
		return
	}
	route, err := spec.Route(host, provider.API.Name)
	if err == nil {
		err = checkRoute(spec, route, provider)
	}
	if err != nil {
		provider.Secret = refusal(err)
	}
}

// checkRoute quotes no URL, as one can hold a password.
func checkRoute(spec harness.Spec, route harness.Route, provider *Provider) error {
	switch {
	case route.Provider != "" && route.Provider != provider.API.Name:
		return schema.Errorf(schema.CodeUnsupported,
			"%s is set to use %s (%s), which Drover does not support, so nothing was sent: "+
				"remove that setting, or name another provider in Drover's configuration",
			spec.Program, route.Provider, route.Source)
	case route.URL != "" && baseOf(route.URL) != baseOf(provider.URL):
		return schema.Errorf(schema.CodeUnsupported,
			"%s is set to use another base URL (%s), which Drover does not take from there, so nothing was sent: "+
				"give it in %s or as provider.url, with its key",
			spec.Program, route.Source, provider.API.URLEnv)
	default:
		return nil
	}
}

// baseOf drops what CLIs differ on: whether a base URL ends in the API's version.
func baseOf(url string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(url, "/"), "/v1"), "/v1beta")
}
