package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/drover/drover/worker/harness"
)

var errBadURL = errors.New("must be an http or https URL, without a user, a query or a fragment")

func checkURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return errBadURL
	}
	return nil
}

// usualProvider is the provider that the vendor's own variables describe. What
// is wrong with them is the error of its Secret.
func (o Options) usualProvider(api *harness.ModelAPI) *Provider {
	p := &Provider{URL: o.usualURL(api), TokenEnv: api.KeyEnvs[0]}
	switch {
	case checkURL(p.URL) != nil:
		p.URL, p.Secret = api.DefaultURL, refusal(fmt.Errorf("the worker's %s %w", api.URLEnv, errBadURL))
	case o.useUsualKey(p, api):
	case o.HostLogin && api.Login != nil:
		o.useLogin(p, api)
	default:
		p.Secret = refusal(fmt.Errorf("the worker has no key for the model: set %s", api.KeyEnvs[0]))
	}
	return p
}

func (o Options) usualURL(api *harness.ModelAPI) string {
	return cmp.Or(strings.TrimSpace(o.Getenv(api.URLEnv)), api.DefaultURL)
}

func (o Options) useUsualKey(p *Provider, api *harness.ModelAPI) bool {
	return slices.ContainsFunc(api.KeyEnvs, func(name string) bool { return o.useKeyEnv(p, api, name) })
}

// useKeyEnv reports whether the variable is set.
func (o Options) useKeyEnv(p *Provider, api *harness.ModelAPI, name string) bool {
	text := o.Getenv(name)
	if strings.TrimSpace(text) == "" {
		return false
	}
	p.Secret = func() (string, error) { return cleanSecret(name, text) }
	if slices.Contains(api.KeyEnvs, name) {
		p.TokenEnv = name
	}
	return true
}

func (o Options) useLogin(p *Provider, api *harness.ModelAPI) {
	p.TokenEnv = api.LoginEnv
	p.Secret = func() (string, error) { return api.Login(o.Getenv) }
}

func refusal(err error) func() (string, error) {
	return func() (string, error) { return "", err }
}

func (l loader) provider(v value, api *harness.ModelAPI) *Provider {
	if api == nil {
		if v.given() {
			v.fail("this agent uses no model")
		}
		return nil
	}
	sources := []string{"key_env", "key_file", "key_command", "login"}
	field := v.fields(append([]string{"url"}, sources...))
	p := &Provider{URL: cmp.Or(field("url").word(), l.usualURL(api)), TokenEnv: api.KeyEnvs[0]}
	if err := checkURL(p.URL); err != nil && field("url").given() {
		field("url").fail("%v", err)
	} else if err != nil {
		field("url").fail("is taken from %s, which %v", api.URLEnv, err)
	}

	sources = slices.DeleteFunc(sources, func(name string) bool { return !field(name).given() })
	switch {
	case len(sources) > 1:
		field(sources[1]).fail("cannot be given beside %s", sources[0])
	case field("key_env").given():
		l.readKeyEnv(field("key_env"), p, api)
	case field("key_file").given():
		p.Secret = keyFile(l.path(field("key_file")))
		if _, err := p.Secret(); err != nil {
			field("key_file").fail("%v", err)
		}
	case field("key_command").given():
		p.Secret = newKeyCommand(l.keyCommand(field("key_command")), l.dir).secret
	case field("login").given():
		if field("login").choice("host"); api.Login == nil {
			field("login").fail("not supported for this harness")
		}
		l.useLogin(p, api)
	case !field("url").given():
		return l.usualProvider(api)
	case !l.useUsualKey(p, api):
		p.Secret = func() (string, error) { return "", nil }
	}
	return p
}

func (l loader) readKeyEnv(v value, p *Provider, api *harness.ModelAPI) {
	switch name := v.word(); {
	case l.useKeyEnv(p, api, name):
		if _, err := p.Secret(); err != nil {
			v.fail("%v", err)
		}
	case variableName.MatchString(name) && name == strings.ToUpper(name):
		v.fail("%s is not set", name)
	default:
		// It may be the key itself.
		v.fail("must be the name of a variable that is set")
	}
}

// keyCommand reads a list of arguments, or a line for the shell.
func (l loader) keyCommand(v value) []string {
	if v.isList() {
		return l.command(v, "")
	}
	script := v.text()
	if strings.TrimSpace(script) == "" {
		v.fail("cannot be empty")
	}
	return []string{"/bin/sh", "-c", script}
}
