package bus_test

import (
	"context"
	"errors"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
)

// withFleet runs the tests beside the fleet that the example uses.
type withFleet struct{ *testing.M }

func (m withFleet) Run() int {
	stop, err := testenv.StartExampleFleet()
	if err != nil {
		log.Fatal(err)
	}
	code := m.M.Run()
	if err := stop(); err != nil {
		log.Fatal(err)
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(withFleet{m}) }

func connect(t *testing.T, options bus.Options) *bus.Client {
	t.Helper()
	client, err := bus.Connect(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func refused(t *testing.T, err error, code schema.Code, names string) {
	t.Helper()
	if schema.CodeOf(err) != code || !strings.Contains(err.Error(), names) {
		t.Fatalf("got the error %v, want %s naming %s", err, code, names)
	}
}

func TestWhatCannotWorkFailsAtOnceAndSaysWhy(t *testing.T) {
	client, ctx := connect(t, testenv.StartBroker(t)), testenv.Context(t)
	_, err := client.Send(ctx, "s", &schema.Stop{})
	refused(t, err, schema.CodeNotReady, "start a worker")
	_, err = client.Info(ctx, "s")
	refused(t, err, schema.CodeNotReady, "no worker")
	_, err = client.Send(ctx, "*", &schema.Delete{})
	refused(t, err, schema.CodeInvalid, "session id")
	_, err = client.Send(ctx, "s", &schema.Message{Text: "caf\xe9"})
	refused(t, err, schema.CodeInvalid, "UTF-8")
	_, err = client.Send(ctx, "s", &schema.Message{Text: strings.Repeat("x", 2<<20)})
	refused(t, err, schema.CodeTooLarge, "limit")
	_, err = client.Upload(ctx, "s", make([]byte, schema.MaxBlobSize+1))
	refused(t, err, schema.CodeTooLarge, "limit")
}

func TestARejectedMessageHasAnErrorAndNoEnding(t *testing.T) {
	client, ctx := connect(t, bus.Options{URL: os.Getenv("DROVER_NATS")}), testenv.Context(t)
	sent, err := client.Send(ctx, "unknown", &schema.Message{Text: "true"})
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.Ending(ctx, sent)
	refused(t, err, schema.CodeUnknownSession, `"agent"`)
}

func TestAWatchOfNoSessionLastsUntilItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	for event, err := range connect(t, bus.Options{URL: os.Getenv("DROVER_NATS")}).Watch(ctx, "never", 0) {
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %+v, %v", event, err)
		}
		return
	}
	t.Fatal("the watch ended without an error")
}
