package testenv

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay passes loopback connections on to one address, and can fail as a network does.
type Relay struct {
	Address string

	dropRequests, dropReplies atomic.Bool
	// stalled, unless it is nil, is closed when traffic may go on.
	stalled atomic.Pointer[chan struct{}]

	mu    sync.Mutex
	conns map[net.Conn]bool
}

// StartRelay relays to a loopback address until the test ends.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Address: listener.Addr().String(), conns: map[net.Conn]bool{}}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			r.mu.Lock()
			r.conns[client], r.conns[server] = true, true
			r.mu.Unlock()
			copying.Go(func() { r.pass(server, client, &r.dropRequests) })
			copying.Go(func() { r.pass(client, server, &r.dropReplies) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		r.Heal()
		r.Resume()
		copying.Wait()
	})
	return r
}

type faultyWriter struct {
	relay *Relay
	to    io.Writer
	drop  *atomic.Bool
}

func (w faultyWriter) Write(p []byte) (int, error) {
	if stalled := w.relay.stalled.Load(); stalled != nil {
		<-*stalled
	}
	if w.drop.Load() {
		return len(p), nil
	}
	return w.to.Write(p)
}

func (r *Relay) pass(to, from net.Conn, drop *atomic.Bool) {
	_, _ = io.Copy(faultyWriter{r, to, drop}, from) // either side may hang up
	from.Close()
	to.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.conns, from)
}

// Stall holds all traffic back until Resume, as TCP does across a broken link.
func (r *Relay) Stall() { r.stalled.CompareAndSwap(nil, new(make(chan struct{}))) }

// Resume delivers what was held back, even if its sender has given up since.
func (r *Relay) Resume() {
	if stalled := r.stalled.Swap(nil); stalled != nil {
		close(*stalled)
	}
}

// Cut drops all traffic without a sign to either side.
func (r *Relay) Cut() {
	r.dropRequests.Store(true)
	r.dropReplies.Store(true)
}

// LoseReplies lets requests through and drops what comes back.
func (r *Relay) LoseReplies() { r.dropReplies.Store(true) }

// Heal closes the connections, which have lost bytes, and lets new ones work.
func (r *Relay) Heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.conns {
		conn.Close()
	}
	r.dropRequests.Store(false)
	r.dropReplies.Store(false)
}
