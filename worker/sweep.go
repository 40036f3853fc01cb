package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/runner"
)

const sweepEvery = time.Second

// sweepLeases finds the sessions whose owner is gone, without waiting for a command.
func (t *tenure) sweepLeases() {
	// Leases come first, so that any worker that they name is in the view if it lives.
	if t.leases.Sync(t.ctx, nil) != nil || t.fleet.refresh(t.ctx, t.conn) != nil {
		return
	}
	for _, id := range t.leases.Select(func(string, store.Lease) bool { return true }) {
		owner := t.leases.Get(id).Worker
		// A partition can leave a lease of this worker's own with no runner.
		if _, live := t.fleet.byID(owner); (!live || owner == t.id) && t.runnerOf(id) == nil {
			t.attend(store.Ring{Session: id})
		}
	}
	t.rebalance()
}

// rowIndex is every session's row, and what the sweep must do about them.
type rowIndex struct {
	mirror *store.Mirror[store.Row]

	mu  sync.Mutex
	due map[string]time.Time
	// moved says that a copy on this disk may have become useless.
	moved bool
	// whole says that the last sweep read every row.
	whole atomic.Bool
}

func (x *rowIndex) sync(ctx context.Context) error {
	return x.mirror.Sync(ctx, func(id string, row store.Row) {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.moved = true; row.Due.IsZero() {
			delete(x.due, id)
		} else {
			x.due[id] = row.Due
		}
	})
}

func (x *rowIndex) census() map[schema.Status]int {
	if !x.whole.Load() {
		return nil
	}
	census := map[schema.Status]int{}
	for status, count := range x.mirror.Tally() {
		census[schema.Status(status)] = count
	}
	return census
}

// takeChores returns the sessions that are due, and whether any row has changed.
func (x *rowIndex) takeChores() (due []string, moved bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for id, at := range x.due {
		if x.mirror.Get(id).Due.IsZero() {
			delete(x.due, id)
		} else if time.Now().After(at) {
			due = append(due, id)
		}
	}
	moved, x.moved = x.moved, false
	return due, moved
}

// sweepRows wakes parked sessions whose time has come, and looks after the disk.
func (t *tenure) sweepRows() {
	// A copy that is let go after this point is not judged by an older row.
	stored := t.host.Disk.Stored()
	err := t.rows.sync(t.ctx)
	if t.rows.whole.Store(err == nil); err != nil {
		return
	}
	due, moved := t.rows.takeChores()
	for _, id := range due {
		t.attend(store.Ring{Session: id, Wake: true})
	}
	if moved {
		t.removeUselessCopies(stored)
	}
	if err := errors.Join(t.host.Disk.Evict(), t.worker.views.Evict(), t.worker.views.Expire(time.Now().Add(-keepViews))); err != nil {
		t.host.Log.Error().Err(err).Msg("cannot evict a parked session's files")
	}
}

// removeUselessCopies removes the files of sessions that were deleted, or have
// run elsewhere since.
func (t *tenure) removeUselessCopies(stored []string) {
	for _, id := range stored {
		if t.rows.mirror.Get(id).Holder == t.host.Name {
			continue
		}
		t.attendAlone(id, func() {
			// The row is a hint, and the log the proof.
			loaded, err := runner.Load(t.ctx, t.conn, id)
			if err != nil || loaded.State.Saved.Holder == t.host.Name {
				return
			}
			if files, err := t.host.Disk.Open(id); err == nil {
				defer files.Close()
				if err := files.Remove(); err != nil {
					t.host.Log.Error().Err(err).Str("session", id).Msg("cannot remove the session's files")
				}
			}
		})
	}
}

// attendAlone does a chore for a session that this worker has no hand in, and
// keeps it from being claimed here meanwhile.
func (t *tenure) attendAlone(id string, chore func()) {
	a := &attendance{}
	t.mu.Lock()
	free := t.sessions[id] == nil
	if free {
		t.sessions[id] = a
	}
	t.mu.Unlock()
	if free {
		chore()
		t.spawn(func() { t.serve(id, a) })
	}
}
