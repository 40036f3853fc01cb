package config

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/worker/proxy"
)

// defaultUsername is GitHub's for a token. GitLab and Gitea take any.
const defaultUsername = "x-access-token"

// sandbox returns whether the file asks for one, and its network.
func (l loader) sandbox(v value) (bool, proxy.Network) {
	field := v.fields([]string{"type", "network"})
	sandboxed, given := field("type").choice("bubblewrap", "none") != "none", field("network")
	if !given.given() {
		return sandboxed, l.Network
	}
	var entries []string
	for _, item := range given.oneOrMore() {
		entries = append(entries, item.word())
		if _, err := proxy.ParseNetwork(item.word()); err != nil {
			item.fail("%v", err)
		}
	}
	network, err := proxy.ParseNetwork(entries...)
	if err != nil {
		given.fail("%v", err)
	} else if !sandboxed && !network.Host {
		given.fail("needs a sandbox, and type is none")
	}
	return sandboxed, network
}

func (l loader) remotes(v value) (remotes []proxy.Remote) {
	for _, item := range v.items() {
		field := item.fields(slices.Concat([]string{"url_prefix", "username", "push"}, sourcesOf("token")))
		prefix := readPrefix(field("url_prefix"))
		if prefix == nil {
			return nil
		}
		if slices.ContainsFunc(remotes, func(other proxy.Remote) bool { return *other.Prefix == *prefix }) {
			field("url_prefix").fail("is listed twice")
		}
		remotes = append(remotes, proxy.Remote{
			Prefix: prefix, Username: cmp.Or(field("username").word(), defaultUsername),
			Secret: l.secret(field, "token"), Push: field("push").boolean(),
		})
	}
	return remotes
}

func readPrefix(v value) *url.URL {
	prefix, _ := url.Parse(v.word()) // checkURL is the judge
	switch {
	case !v.given():
		v.fail("is required")
	case checkURL(v.word()) != nil:
		v.fail("%v", errBadURL)
	case !strings.HasSuffix(prefix.Path, "/") && !strings.HasSuffix(prefix.Path, ".git"):
		v.fail("must end in / or, for one repository, in .git")
	case path.Clean(prefix.Path+"x") != prefix.Path+"x" || strings.ContainsAny(prefix.Path, `\;%=`):
		v.fail(`cannot have .., //, \, ;, %% or = in its path`)
	default:
		return prefix
	}
	return nil
}
