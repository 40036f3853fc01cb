package proxy

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	ownLifetime   = 10 * time.Second
	lookupTimeout = 5 * time.Second
)

// Locator finds a worker's Own for all its gates.
type Locator struct {
	// Brokers returns each server that is known, as host:port.
	Brokers func() []string

	mu      sync.Mutex
	own     Own
	expires time.Time
	// found keeps a broker's last addresses through a look-up that fails.
	found map[string][]netip.Addr
}

func (l *Locator) locate() (Own, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.expires) {
		return l.own, nil
	}
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return Own{}, fmt.Errorf("list the worker's addresses: %w", err)
	}
	var own Own
	for _, entry := range interfaces {
		if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
			own.Worker = append(own.Worker, prefix.Addr().Unmap())
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	found := map[string][]netip.Addr{}
	for _, broker := range l.Brokers() {
		place, _ := parsePlace(broker) // the look-up is the judge
		if found[broker], err = net.DefaultResolver.LookupNetIP(ctx, "ip", place.Host); err != nil {
			found[broker] = l.found[broker]
		}
		for _, address := range found[broker] {
			own.Broker = append(own.Broker, netip.AddrPortFrom(address.Unmap().WithZone(""), place.Port))
		}
	}
	l.own, l.found, l.expires = own, found, time.Now().Add(ownLifetime)
	return own, nil
}
