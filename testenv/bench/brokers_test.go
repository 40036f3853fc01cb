package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover/drover/testenv"
)

const syncAlways = "jetstream {sync_interval: always}\n"

// startBrokers runs one server, or a cluster with no relay in its routes.
func startBrokers(b *testing.B, count int) (servers []*testenv.Server) {
	var listen, routes []string
	for i := range count {
		listen = append(listen, testenv.FreeAddress(b))
		routes = append(routes, fmt.Sprintf("%q", "nats://"+listen[i]))
	}
	for i := range count {
		config := syncAlways
		if count > 1 {
			config += fmt.Sprintf("server_name: server%d\ncluster {name: drover, listen: %q, no_advertise: true, routes: [%s]}\n",
				i, listen[i], strings.Join(routes, ", "))
		}
		path := filepath.Join(b.TempDir(), "nats.conf")
		check(b, os.WriteFile(path, []byte(config), 0o600))
		servers = append(servers, testenv.StartServer(b, "-c", path))
	}
	return servers
}

// seededFleet has seed fill a broker that does not sync, with a worker of its own. It
// then starts the broker again on that store, syncing every write.
func seededFleet(b *testing.B, seed func(*fleet)) *fleet {
	config := filepath.Join(b.TempDir(), "nats.conf")
	check(b, os.WriteFile(config, []byte("jetstream {}"), 0o600))
	server := testenv.StartServer(b, "-c", config)
	f := newFleet(b, server)
	f.startWorker(unique()+"-seeder", "", "--slots", "64")
	seed(f)
	f.drain()
	f.conn.Close()
	server.Kill()
	syscall.Sync()
	check(b, os.WriteFile(config, []byte(syncAlways), 0o600))
	server.Start()
	return newFleet(b, server)
}

// onOneAndThreeBrokers runs a row on each.
func onOneAndThreeBrokers(b *testing.B, row func(b *testing.B, f *fleet, suffix string)) {
	b.Run("R1", func(b *testing.B) { row(b, newFleet(b, startBrokers(b, 1)...), ", one broker") })
	b.Run("R3", func(b *testing.B) { row(b, newFleet(b, startBrokers(b, 3)...), ", three brokers") })
}

// placeLeaders has the second server lead every stream and replicated consumer. All
// clients use the first, so both sides' writes take the same way, whoever was elected.
func (f *fleet) placeLeaders() {
	const leader = "server1"
	move := func(cluster *jetstream.ClusterInfo, subject string) error {
		if cluster.Leader == leader {
			return nil
		}
		reply, err := f.js.Conn().Request(subject, []byte(`{"placement":{"preferred":"`+leader+`"}}`), time.Second)
		if err != nil {
			return fmt.Errorf("%s: %w", subject, err)
		}
		return fmt.Errorf("%s: the leader is still %q: %s", subject, cluster.Leader, reply.Data)
	}
	names := f.js.StreamNames(f.b.Context())
	for name := range names.Name() {
		testenv.Eventually(f.b, func() error {
			ctx, cancel := context.WithTimeout(f.b.Context(), time.Second)
			defer cancel()
			stream, err := f.js.Stream(ctx, name)
			if err != nil {
				return err
			}
			err = move(stream.CachedInfo().Cluster, "$JS.API.STREAM.LEADER.STEPDOWN."+name)
			for consumer := range stream.ListConsumers(ctx).Info() {
				if err == nil && len(consumer.Cluster.Replicas) > 0 {
					err = move(consumer.Cluster, "$JS.API.CONSUMER.LEADER.STEPDOWN."+name+"."+consumer.Name)
				}
			}
			return err
		})
	}
	check(f.b, names.Err())
}
