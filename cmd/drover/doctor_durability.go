package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/drover/drover/bus/store"
)

func (d *doctor) addMonitor(text string) error {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return errors.New("must be a URL such as http://127.0.0.1:8222")
	}
	d.monitors = append(d.monitors, address)
	return nil
}

// serverSettings is a part of a server's /varz. A server shows its sync_interval only
// there and to the system account, which no role of Drover's is in.
type serverSettings struct {
	ID        string `json:"server_id"`
	Name      string `json:"server_name"`
	Cluster   struct{ Name string }
	JetStream struct{ Config *server.JetStreamConfig }
}

func readSettings(ctx context.Context, nc *nats.Conn, monitor *url.URL) (settings serverSettings, err error) {
	transport := &http.Transport{TLSClientConfig: &tls.Config{}, DisableKeepAlives: true}
	if authority := nc.Opts.RootCAsCB; authority != nil {
		if transport.TLSClientConfig.RootCAs, err = authority(); err != nil {
			return settings, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, monitor.JoinPath("varz").String(), nil)
	if err != nil {
		return settings, err
	}
	answer, err := transport.RoundTrip(request)
	if err != nil {
		return settings, err
	}
	defer answer.Body.Close()
	if json.NewDecoder(io.LimitReader(answer.Body, 1<<20)).Decode(&settings) != nil || settings.JetStream.Config == nil {
		return settings, errors.New("it is not the monitoring port of a nats-server with JetStream")
	}
	if cluster := nc.ConnectedClusterName(); settings.ID != nc.ConnectedServerId() && (cluster == "" || settings.Cluster.Name != cluster) {
		return settings, errors.New("it belongs to another broker")
	}
	return settings, nil
}

// checkDurability vouches only for the servers that it has read. The survey may be empty.
func (d *doctor) checkDurability(ctx context.Context, nc *nats.Conn, survey store.Survey) (findings []finding) {
	const check = "durability"
	var unread []string
	for _, stream := range survey.Streams {
		if unread = append(unread, stream.Holders...); stream.Volatile {
			findings = append(findings, found(check, verdictFail, "%s acknowledges what is not on disk, whatever the server's settings", stream.Name).
				fix("make it anew with file storage and the default persist_mode, as drover setup does"))
		}
	}
	// A single server, or a cluster whose streams these credentials cannot see.
	unknownHolders := len(unread) == 0
	for _, monitor := range d.monitors {
		reading, cancel := context.WithTimeout(ctx, d.patience)
		settings, err := readSettings(reading, nc, monitor)
		cancel()
		if err != nil {
			findings = append(findings, found(check, verdictFail, "cannot read --monitor %s: %v", monitor.Host, err).
				fix("give the address that this broker's configuration has under http or https"))
			continue
		}
		unread = slices.DeleteFunc(unread, func(name string) bool { return name == settings.Name })
		if config := settings.JetStream.Config; config.SyncAlways {
			findings = append(findings, found(check, verdictOK, "the server at %s syncs every write", monitor.Host))
		} else {
			findings = append(findings, found(check, verdictFail, "the server at %s syncs every %s, so a power cut loses what it has acknowledged", monitor.Host, config.SyncInterval).
				fix("set jetstream {sync_interval: always} in its configuration, and restart it"))
		}
	}
	slices.Sort(unread)
	switch {
	case len(d.monitors) == 0:
		return append(findings, found(check, verdictUnchecked, "could not check for sync_interval: always, which a broker does not tell its clients").
			fix("give each server a monitoring port (http: 127.0.0.1:8222), and pass --monitor http://127.0.0.1:8222 for each"))
	case len(unread) > 0:
		return append(findings, found(check, verdictUnchecked, "could not check the sync_interval of %s", strings.Join(slices.Compact(unread), ", ")).
			fix("pass a --monitor for each, or run drover doctor on its machine"))
	case unknownHolders && nc.ConnectedClusterName() != "":
		return append(findings, found(check, verdictUnchecked, "could not check whether other servers of the cluster hold streams").
			fix("once the streams exist, %s", useWorkerRole))
	default:
		return findings
	}
}
