package worker

import (
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
)

// At these percentages of the broker's storage, new work is refused and running
// work is ended. What is left of the log is for stops and deletions.
const (
	RefuseAt = 80
	abortAt  = 95
)

var errNoRoom = schema.Errorf(schema.CodeStorageFull, "the broker's storage is full")

// idleSweeps is how rarely a worker with nothing to store reads how full the storage is,
// while there is plenty of room.
const idleSweeps = 10

func (t *tenure) watchStorage() {
	last := t.storage.Load()
	if t.skipped++; !t.stirred.Swap(false) && t.skipped < idleSweeps && max(last.Log, last.Blobs) < RefuseAt/2 {
		return
	}
	now, err := t.conn.Fullness(t.ctx)
	if err != nil {
		t.stirred.Store(true)
		return
	}
	t.storage.Store(&now)
	// One reading is not enough: a checkpoint that does not fit takes all the
	// room for a moment.
	switch t.skipped = 0; {
	case now.Log < abortAt:
		t.fullSince = time.Time{}
	case t.fullSince.IsZero():
		t.fullSince = time.Now()
	case time.Since(t.fullSince) >= sweepEvery:
		t.postToAll(session.Abort{Error: errNoRoom})
	}
}

// StorageFull implements runner.Worker. It looks again before it says yes.
func (t *tenure) StorageFull() bool {
	full := func(f store.Fullness) bool { return max(f.Log, f.Blobs) >= RefuseAt }
	if !full(*t.storage.Load()) {
		return false
	}
	now, err := t.conn.Fullness(t.ctx)
	return err != nil || full(now)
}
