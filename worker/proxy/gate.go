package proxy

import (
	"net"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/drover/drover/worker/sandbox"
)

// ownLoopback is what a sandbox's processes reach by themselves: each other, the
// model and the tools.
const ownLoopback = "localhost,127.0.0.1,::1,0.0.0.0,.localhost," + sandbox.Hostname

// Access is what a Gate lets through.
type Access struct {
	Network Network
	Remotes []Remote
	// Locator is needed unless the Network is none or host.
	Locator *Locator
}

// Gate serves all of one sandbox's processes.
type Gate struct {
	*server
	Access
	// enclosed says that the sandbox has a network of its own. Otherwise every user
	// of the machine can reach the gate, which then serves only git.
	enclosed    bool
	web, git    *httputil.ReverseProxy
	refusals    zerolog.Logger
	lastRefusal atomic.Pointer[Refusal]
}

// OpenGate serves a sandbox until Close, and tells the processes that start later where.
func OpenGate(box *sandbox.Sandbox, access Access, log zerolog.Logger) (*Gate, error) {
	listener, err := box.Listen()
	if err != nil {
		return nil, err
	}
	g := serveGate(listener, access, box.OwnNetwork(), log)
	if g.enclosed {
		box.Export("HTTP_PROXY="+g.url, "HTTPS_PROXY="+g.url, "NO_PROXY="+ownLoopback,
			"http_proxy="+g.url, "https_proxy="+g.url, "no_proxy="+ownLoopback)
	}
	if len(access.Remotes) > 0 {
		box.Export(g.gitVariable())
	}
	return g, nil
}

func serveGate(listener net.Listener, access Access, enclosed bool, log zerolog.Logger) *Gate {
	g := &Gate{
		server: newServer(listener, log), Access: access, enclosed: enclosed,
		refusals: log.Sample(&zerolog.BurstSampler{Burst: 20, Period: time.Minute}),
	}
	g.web, g.git = g.newWebForwarder(), g.newGitForwarder()
	g.start(listener, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Host == "" || !g.enclosed:
			g.serveGit(w, r)
		case r.Method == http.MethodConnect:
			g.tunnel(w, r)
		default:
			stream(g.web, w, r)
		}
	})
	return g
}

// LastRefusal is for a client that does not repeat the reason. It may be empty.
func (g *Gate) LastRefusal() Refusal {
	if refusal := g.lastRefusal.Load(); refusal != nil {
		return *refusal
	}
	return ""
}
