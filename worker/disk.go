package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/runner"
	"github.com/drover/drover/worker/session"
)

const (
	// viewsShare is the part of MaxDisk that the checkpoints unpacked for queries may take.
	viewsShare = 2
	// measureRest is how many times as long as it has walked the running sessions' files a worker
	// rests before it does so again.
	measureRest = 20
	// unsavedTimeout bounds finding out whether copies have unsaved files.
	unsavedTimeout = 2 * time.Second
)

// tendDisk erases removed files and holds the rest to MaxDisk, beside all else that the worker
// does and whatever the broker's state. stop returns once the trash is empty.
func (w *Worker) tendDisk(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	repeat := func(wake, alsoWake <-chan struct{}, task func() (rest time.Duration)) {
		tasks.Go(func() {
			for ctx.Err() == nil {
				rest := max(task(), sweepEvery)
				select {
				case <-ctx.Done():
				case <-wake:
				case <-alsoWake:
				// In step with the sweeps' second, so that an idle worker seldom wakes.
				case <-time.After(time.Until(time.Now().Truncate(sweepEvery).Add(rest))):
				}
			}
		})
	}
	repeat(w.host.Disk.Discarded(), w.views.Discarded(), func() time.Duration {
		w.emptyTrash()
		return 0
	})
	repeat(w.host.Disk.Overfull(), w.views.Overfull(), func() time.Duration {
		w.enforceMaxDisk()
		return 0
	})
	repeat(nil, nil, func() time.Duration {
		began := time.Now()
		w.host.Disk.Measure(ctx)
		return measureRest * time.Since(began)
	})
	return func() {
		cancel()
		tasks.Wait()
		w.emptyTrash()
	}
}

func (w *Worker) emptyTrash() {
	if err := errors.Join(w.host.Disk.EmptyTrash(), w.views.EmptyTrash()); err != nil {
		w.host.Log.Error().Err(err).Msg("cannot erase removed files")
	}
}

// enforceMaxDisk evicts the copies of parked sessions and, if that is not enough, parks idle ones.
func (w *Worker) enforceMaxDisk() {
	viewsErr := errors.Join(w.views.Expire(time.Now().Add(-keepViews)), w.views.Evict())
	excess, err := w.host.Disk.Trim(w.roomForSessions())
	if err := errors.Join(viewsErr, err); err != nil {
		w.evictionFailures.Do(func() { w.host.Log.Error().Err(err).Msg("cannot evict a parked session's files") })
	}
	t := w.serving.Load()
	if t == nil || excess <= 0 {
		return
	}
	for _, open := range w.host.Disk.InUse() {
		switch r := t.runnerOf(open.Session); {
		case excess <= 0 || open.Bytes == 0 || r == nil:
		case r.Released():
			excess -= open.Bytes // it is about to be closed, and then evicted
		case r.Parkable():
			r.Post(session.Leave{Reason: schema.ReasonParked})
			excess -= open.Bytes
		}
	}
}

// roomForSessions is how many bytes the sessions' copies may take. On a disk that is full,
// it is less than they have, so that the worker frees what it can and is healthy again.
func (w *Worker) roomForSessions() int64 {
	disk := w.host.Disk
	room := w.options.MaxDisk - w.views.Size()
	bytes, inodes, err := diskShortage(w.sessionsDir())
	if err != nil || bytes+inodes == 0 || disk.TrashSize() > 0 || w.options.Solitary {
		return room
	}
	return min(room, disk.Size()-max(bytes, 1))
}

// hasUnsaved reports whether this worker's copy of a session has files that no checkpoint does,
// as after a crash or a drain that could not save them.
func (w *Worker) hasUnsaved(id string) (bool, error) {
	ctx, cancel := context.WithTimeout(w.stalls.Watch(context.Background()), unsavedTimeout)
	defer cancel()
	loaded, err := runner.Load(ctx, w.host.Conn, id)
	if errors.Is(err, store.ErrFormat) {
		return true, nil // nothing shows that they are saved
	}
	return loaded.State.Activity.Unsaved && loaded.State.Saved.Holder == w.host.Name, err
}
