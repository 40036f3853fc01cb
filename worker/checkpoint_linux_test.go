package worker_test

import (
	"testing"

	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

func TestALiveDatabaseIsSavedFromADiskWithNoRoomForACopy(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	f := testenv.NewFleet(t)
	first := f.StartWorker(worker.Options{DataDir: mountDisk(t, t.TempDir())})
	s := f.Session("s", "shell")
	// The database takes over half of the disk.
	s.Turn(liveDatabase(t, "delete"))
	equal(t, s.Turn("grep State: /proc/$!/status | grep -c -e running -e sleep"), "1\n")
	first.Kill()

	f.StartWorker(worker.Options{})
	equal(t, s.Turn(checkDatabase), "ok 4000 0\n")
}
