package worker_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

// awaitDiskUse waits until the files below a folder take no more than that many bytes.
func awaitDiskUse(t *testing.T, dir string, most int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		var held int64
		err := filepath.WalkDir(dir, func(_ string, item fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := item.Info()
			if err == nil && !item.IsDir() {
				held += info.Size()
			}
			return err
		})
		if err == nil && held > most {
			err = fmt.Errorf("%d bytes are held, want at most %d", held, most)
		}
		return err
	})
}

func TestMaxDiskHoldsWithSessionsThatAreIdleOrStoppedAndNotParkedYet(t *testing.T) {
	f := newFleet(t)
	const maxDisk = 5 << 20
	w := f.StartWorker(worker.Options{MaxDisk: maxDisk})
	for i := range 6 {
		s := f.Session(fmt.Sprint("s", i), "shell")
		// No checkpoint sees the cache.
		s.Turn("echo kept > file; mkdir -p ~/.cache; head -c 2M /dev/zero > ~/.cache/large")
		if i%2 == 0 {
			s.Result(s.Send(&schema.Stop{})) // it may have been parked already
		}
	}
	awaitDiskUse(t, w.Options.DataDir, maxDisk)
	equal(t, f.Session("s0", "shell").Turn("cat file"), "kept\n")
}

// startUnchecked starts a worker whose drain may fail. drain returns what its run ended with.
func startUnchecked(t *testing.T, options worker.Options) (drain func() error) {
	ctx := testenv.Context(t)
	w, err := worker.New(ctx, options)
	check(t, err)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	testenv.Receive(t, w.Ready())
	return func() error {
		w.Drain()
		return testenv.Receive(t, ended)
	}
}

func TestEachDrainFailsUntilAParkedSessionsFilesAreSaved(t *testing.T) {
	f := newFleet(t)
	first := f.StartWorker(worker.Options{MaxFiles: 1 << 20})
	first.Kill()
	drain := startUnchecked(t, first.Options)
	s := f.Session("s", "shell")
	s.Fails(s.Say("echo precious > work; head -c 2M /dev/zero > large"), schema.CodeCheckpointFailed)
	contains(t, fmt.Sprint(drain()), "could not save")

	f.StartWorker(worker.Options{})
	contains(t, fmt.Sprint(startUnchecked(t, first.Options)()), "could not save")

	roomy := first.Options
	roomy.MaxFiles = 4 << 20
	check(t, startUnchecked(t, roomy)())
	equal(t, s.Turn("cat work"), "precious\n")
}

func TestUnsavedFilesAreNotEvicted(t *testing.T) {
	f := newFleet(t)
	first := f.StartWorker(worker.Options{MaxFiles: 1 << 20, MaxDisk: 1 << 20})
	first.Kill()
	drain := startUnchecked(t, first.Options)
	s := f.Session("s", "shell")
	s.Fails(s.Say("echo precious > work; head -c 2M /dev/zero > large"), schema.CodeCheckpointFailed)
	contains(t, fmt.Sprint(drain()), "could not save")

	f.StartWorker(first.Options)
	// A new copy is preceded by an eviction.
	f.Session("other", "shell").Turn("true")
	equal(t, s.Turn("rm large; cat work"), "precious\n")
}

func TestADeletedSessionsFilesAndThoseOfAnInterruptedRemovalAreErased(t *testing.T) {
	f := newFleet(t)
	data := t.TempDir()
	left := filepath.Join(data, "sessions", "~trash-left", "workspace")
	check(t, os.MkdirAll(left, 0o700))
	check(t, os.WriteFile(filepath.Join(left, "file"), make([]byte, 1<<20), 0o600))
	f.StartWorker(worker.Options{DataDir: data, Slots: 1})
	s := f.Session("s", "shell")
	s.Turn("head -c 1M /dev/zero > file")
	s.Do(&schema.Delete{}, schema.OutcomeApplied)
	awaitDiskUse(t, data, 1<<10)
}
