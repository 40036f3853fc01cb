package broker_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/ops/broker"
	"github.com/drover/drover/schema"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, options broker.Options) *broker.Broker {
	t.Helper()
	b, err := broker.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

func connect(t *testing.T, b *broker.Broker) *bus.Client {
	t.Helper()
	client, err := bus.Connect(b.Bus())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestCommandsSurviveARestartInAPrivateFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "broker")
	for want := uint64(1); want <= 2; want++ {
		b := start(t, broker.Options{Dir: dir})
		client := connect(t, b)
		if _, err := client.Setup(t.Context(), bus.Sizes{}); err != nil {
			t.Fatal(err)
		}
		sent, err := client.Send(t.Context(), "s", &schema.Stop{})
		if err != nil || sent.CommandSeq != want || b.Bus().URL != "" {
			t.Fatalf("sent %+v to %q: %v", sent, b.Bus().URL, err)
		}
		client.Close()
		b.Close()
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is %v: %v", info, err)
	}
}

func TestAListeningBrokerAsksForItsToken(t *testing.T) {
	b := start(t, broker.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0", Token: "made-up"})
	connect(t, b)
	if client, err := bus.Connect(bus.Options{URL: b.Bus().URL}); err == nil {
		client.Close()
		t.Error("a client with no token got in")
	}
}

func TestAFailureToStartNamesItsCause(t *testing.T) {
	first := start(t, broker.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	taken := strings.TrimPrefix(first.Bus().URL, "nats://")
	for listen, want := range map[string]string{taken: "already in use", "127.0.0.1": "missing port", "127.0.0.1:x": "port must be"} {
		if _, err := broker.Start(broker.Options{Dir: t.TempDir(), Listen: listen}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("listen on %s: %v", listen, err)
		}
	}
}
