package testenv

import (
	"bytes"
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
	held  []byte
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

// pass reads on during a stall, so that a sender who hangs up takes nothing back.
func (r *Relay) pass(to, from net.Conn, drop *atomic.Bool) {
	chunks := make(chan []byte, 4096)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			r.mu.Lock()
			if r.stalled.Load() != nil {
				r.held = append(r.held, buffer[:n]...)
			}
			r.mu.Unlock()
			if !drop.Load() {
				chunks <- bytes.Clone(buffer[:n])
			}
		}
	}()
	for chunk := range chunks {
		if stalled := r.stalled.Load(); stalled != nil {
			<-*stalled
		}
		_, _ = to.Write(chunk) // if that side has hung up, the other direction ends this one
	}
	to.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.conns, to)
}

// Stall holds all traffic back until Resume, as TCP does across a broken link.
func (r *Relay) Stall() { r.stalled.CompareAndSwap(nil, new(make(chan struct{}))) }

// Resume delivers what was held back, even if its sender has given up since.
func (r *Relay) Resume() {
	if stalled := r.stalled.Swap(nil); stalled != nil {
		close(*stalled)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = nil
}

// Holds reports whether a text is among what a stall is holding back.
func (r *Relay) Holds(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Contains(r.held, []byte(text))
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
