package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// StallAfter is how long an operation must keep failing to count as stalled.
	StallAfter = 3 * time.Second
	// stallLapse is the time without a failure after which an operation is no longer stalled,
	// although its attempt has not returned. A long attempt is one that is getting somewhere.
	stallLapse = 10 * time.Second
	// reportGap is the least time between two reports of stalls that go on.
	reportGap = 10 * time.Second
)

// Stall is a report of operations that keep failing.
type Stall struct {
	// Count is how many do. It is 0 in the report that the last of them is over.
	Count int
	// Err is the latest error of one of them, and For is how long that one has been failing.
	Err error
	For time.Duration
}

// Stalls follows the retries of one process, or of one part of it.
type Stalls struct {
	report  func(Stall)
	retries atomic.Uint64

	mu      sync.Mutex
	stalled map[*Streak]failure
	// reportedAt is the time of the last report of a stall, and announced says that its end is still to be reported.
	reportedAt time.Time
	announced  bool
}

// failure is the latest of a stalled operation.
type failure struct {
	at      time.Time
	pending bool
}

// NewStalls calls report when an operation stalls, every 10 seconds while any is stalled, and when
// none is any more. report must not block.
func NewStalls(report func(Stall)) *Stalls {
	return &Stalls{report: report, stalled: map[*Streak]failure{}}
}

// unwatched takes the stalls of contexts that name no Stalls, so that none is silent.
var unwatched = NewStalls(func(stall Stall) {
	if stall.Count > 0 {
		slog.Warn("drover: requests keep failing; still trying", "count", stall.Count, "for", stall.For, "error", stall.Err)
	}
})

type stallsKey struct{}

// Watch returns a context whose retries are reported here.
func (s *Stalls) Watch(ctx context.Context) context.Context {
	return context.WithValue(ctx, stallsKey{}, s)
}

// Retries counts the failed attempts so far, however briefly each operation failed.
func (s *Stalls) Retries() uint64 { return s.retries.Load() }

// Count is how many operations are stalled.
func (s *Stalls) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLapsed()
	return len(s.stalled)
}

// errStalled names no cause, since a cause can name a session and readiness is shown to anyone.
var errStalled = errors.New("requests to the broker keep failing; the log says why")

// Unready returns an error while an operation is stalled, unless it is only Pending.
func (s *Stalls) Unready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLapsed()
	for _, last := range s.stalled {
		if !last.pending {
			return errStalled
		}
	}
	return nil
}

func (s *Stalls) dropLapsed() {
	for streak, last := range s.stalled {
		if time.Since(last.at) > stallLapse {
			delete(s.stalled, streak)
		}
	}
}

// Streak is one operation's run of failures. Retry keeps its own, so only a loop that cannot
// use Retry needs one. One goroutine uses it.
type Streak struct {
	stalls      *Stalls
	since, last time.Time
}

// NewStreak starts to follow an operation for the context's Stalls.
func NewStreak(ctx context.Context) *Streak {
	stalls, watched := ctx.Value(stallsKey{}).(*Stalls)
	if !watched {
		stalls = unwatched
	}
	return &Streak{stalls: stalls}
}

// Fail records that an attempt which began at that time has failed, and will be repeated.
func (k *Streak) Fail(began time.Time, err error) {
	s, now := k.stalls, time.Now()
	s.retries.Add(1)
	marked, _ := errors.AsType[again](err)
	if now.Sub(k.last) > stallLapse {
		k.since = began
		// A long attempt was at work for all but its last request, unless it only waited.
		if earliest := now.Add(-requestTimeout); began.Before(earliest) && !marked.pending {
			k.since = earliest
		}
	}
	k.last = now
	if now.Sub(k.since) < StallAfter {
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalled[k] = failure{now, marked.pending}
	if now.Sub(s.reportedAt) >= reportGap || !s.announced && now.Sub(s.reportedAt) >= time.Second {
		s.dropLapsed()
		s.reportedAt, s.announced = now, true
		s.report(Stall{Count: len(s.stalled), Err: err, For: now.Sub(k.since).Round(time.Second)})
	}
}

// End records that the operation has succeeded, or was given up. The Streak can be used again.
func (k *Streak) End() {
	if k.last.IsZero() {
		return
	}
	k.last = time.Time{}
	s := k.stalls
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.stalled, k)
	s.dropLapsed()
	if s.announced && len(s.stalled) == 0 {
		s.announced = false
		s.report(Stall{})
	}
}
