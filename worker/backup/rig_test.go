package backup_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
	"github.com/drover/drover/worker/backup"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func failsWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

// workingFleet has one worker.
func workingFleet(t *testing.T) (*testenv.Fleet, *testenv.Worker) {
	t.Helper()
	t.Parallel()
	f := testenv.NewFleet(t)
	return f, f.StartWorker(worker.Options{})
}

func backUp(t *testing.T, f *testenv.Fleet) []byte {
	t.Helper()
	var archive bytes.Buffer
	_, err := backup.Write(testenv.Context(t), f.Conn, &archive)
	check(t, err)
	return archive.Bytes()
}

func restore(t *testing.T, f *testenv.Fleet, archive []byte) error {
	_, err := backup.Restore(testenv.Context(t), f.Conn, bytes.NewReader(archive))
	return err
}

// restoredFleet is on a broker of its own, and has no worker yet.
func restoredFleet(t *testing.T, archive []byte) *testenv.Fleet {
	t.Helper()
	f := testenv.NewFleet(t)
	check(t, restore(t, f, archive))
	return f
}

// nextEvent is what a reader at that position gets first.
func nextEvent(t *testing.T, f *testenv.Fleet, session string, after uint64) (schema.Event, error) {
	for event, err := range f.Client.Watch(testenv.Context(t), session, after) {
		return event, err
	}
	return schema.Event{}, errors.New("the watch has ended")
}

// hookedWriter calls a function once, when that many bytes have been written to it.
type hookedWriter struct {
	bytes.Buffer
	after int
	hook  func()
}

func (w *hookedWriter) Write(p []byte) (int, error) {
	if hook := w.hook; hook != nil && w.Len() >= w.after {
		w.hook = nil
		hook()
	}
	return w.Buffer.Write(p)
}
