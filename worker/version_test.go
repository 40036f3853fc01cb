package worker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker"
)

func TestAnOldServerIsRefusedAtTheStartAndAfterAReconnection(t *testing.T) {
	t.Parallel()
	old, server := programs.OldNATSServer(t), testenv.StartServer(t)
	f, ctx := testenv.NewFleetOn(t, bus.Options{URL: server.URL}), testenv.Context(t)
	f.Unchecked = true
	w := f.StartWorker(worker.Options{Lease: 3 * time.Second})
	const refusal = "is too old: Drover needs " + store.OldestServer

	server.Replace(old)
	awaitLog(t, f, refusal)
	awaitReadiness(t, w, "broker")
	options := w.Options
	options.DataDir = t.TempDir()
	second, err := worker.New(ctx, options)
	check(t, err)
	contains(t, fmt.Sprint(second.Run(ctx)), "nats-server 2.", refusal)
	_, err = f.Client.Setup(ctx, bus.Sizes{})
	contains(t, fmt.Sprint(err), refusal)
	contains(t, fmt.Sprint(f.Client.CheckBroker()), refusal)

	server.Replace(programs.NATSServer(t))
	awaitReadiness(t, w, "")
	f.Session("s", "shell").Turn("true")
}

func TestAFleetThatWasSetUpOnAnOldServerWorksAfterTheUpgrade(t *testing.T) {
	t.Parallel()
	f, ctx := testenv.NewFleet(t), testenv.Context(t)
	// An old server drops the setting for times to live, and so keeps a dead worker's heartbeat.
	js := jetStream(t, f)
	for _, name := range []string{"KV_DROVER_WORKERS", "KV_DROVER_LEASES", "KV_DROVER_SESSIONS"} {
		config := stream(t, f, name).CachedInfo().Config
		config.AllowMsgTTL = false
		check(t, js.DeleteStream(ctx, name))
		_, err := js.CreateStream(ctx, config)
		check(t, err)
	}
	_, err := js.Publish(ctx, "$KV.DROVER_WORKERS.dead-1", []byte(`{"id":"dead-1","name":"dead"}`))
	check(t, err)

	f.StartWorker(worker.Options{Name: "live"})
	f.Session("s", "shell").Turn("true")
	workers, err := f.Client.Workers(ctx)
	check(t, err)
	equal(t, len(workers), 1)
}
