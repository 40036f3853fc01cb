package runner

import (
	"context"
	"math"

	"github.com/drover/drover/bus/store"
)

// Quarantine returns the runner that takes over from one whose Run has panicked. The caller still holds the lease.
// See session.Quarantined for what the new runner does.
func (r *Runner) Quarantine(ctx context.Context, bug error) (*Runner, error) {
	r.log.Error().Err(bug).Msg("the session has met a bug, and its work will fail")
	loaded, err := Load(ctx, r.host.Conn, r.id)
	if err != nil {
		return nil, err
	}
	if loaded.Head.Epoch > r.machine.Epoch() {
		return nil, store.ErrFenced
	}
	next := New(r.host, r.id, loaded)
	next.quarantine = &quarantine{lastSuspect: r.commands.reading}
	if !r.claimed {
		// The state itself is at fault, so no command could be admitted.
		next.quarantine.lastSuspect = math.MaxUint64
	}
	next.Ring(store.Ring{Mail: r.post.taken})
	return next, nil
}

// quarantine is set on a runner that takes over from a panic.
type quarantine struct {
	// lastSuspect is the sequence of the last command that may have caused it. Later ones wait for the next owner.
	lastSuspect uint64
}

// newGroup makes a group whose panics end Run.
func (r *Runner) newGroup(ctx context.Context) *group { return newGroup(ctx, r.notePanic) }

func (r *Runner) notePanic(err error) {
	select {
	case r.panics <- err:
	default: // Run is ending for an earlier one
	}
}
