package store_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
)

var errAway = errors.New("away")

// failFor returns an attempt that fails until that much time has passed.
func failFor(d time.Duration, err error) func() error {
	until := time.Now().Add(d)
	return func() error {
		if time.Now().Before(until) {
			return err
		}
		return nil
	}
}

func TestARetryThatGoesOnIsReportedCountedAndFailsReadiness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []store.Stall
		stalls := store.NewStalls(func(stall store.Stall) { reports = append(reports, stall) })
		ctx := stalls.Watch(t.Context())
		is(t, store.Retry(ctx, failFor(2*time.Second, errAway)), nil)
		equal(t, len(reports), 0)
		equal(t, stalls.Retries() > 0, true)

		done := make(chan error)
		go func() { done <- store.Retry(ctx, failFor(20*time.Second, errAway)) }()
		go func() { done <- store.AwaitRoom(ctx, failFor(20*time.Second, store.ErrFull)) }()
		time.Sleep(5 * time.Second)
		equal(t, stalls.Count(), 2)
		equal(t, stalls.Unready() != nil, true)

		is(t, errors.Join(<-done, <-done), nil)
		is(t, stalls.Unready(), nil)
		// They are reported as they begin, 10 seconds later, and as they end.
		equal(t, len(reports), 3)
		equal(t, reports[1].Count, 2)
		equal(t, reports[2], store.Stall{})
	})
}

func TestWaitingForAnotherPartyIsReportedButLeavesTheProcessReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var first error
		stalls := store.NewStalls(func(stall store.Stall) { first = errors.Join(first, stall.Err) })
		done := make(chan error)
		go func() { done <- store.Retry(stalls.Watch(t.Context()), failFor(6*time.Second, store.Pending(errAway))) }()
		time.Sleep(5 * time.Second)
		equal(t, stalls.Count(), 1)
		is(t, stalls.Unready(), nil)
		is(t, <-done, nil)
		is(t, first, errAway)
	})
}

func TestWhatIsPermanentIsNotRetriedUnlessItIsMarked(t *testing.T) {
	for _, permanent := range []error{
		&fs.PathError{Op: "open", Path: "file", Err: syscall.EIO},
		fmt.Errorf("write: %w", store.ErrConflict),
		schema.Errorf(schema.CodeForbidden, "no"),
	} {
		synctest.Test(t, func(t *testing.T) {
			is(t, store.Retry(t.Context(), failFor(time.Second, permanent)), permanent)
			is(t, store.Retry(t.Context(), failFor(time.Second, store.Again(permanent))), nil)
			is(t, store.Again(permanent), permanent)

			// The cause of a retry that ran out of time is no verdict.
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			err := store.Retry(ctx, failFor(time.Hour, store.Again(permanent)))
			is(t, err, context.DeadlineExceeded)
			equal(t, errors.Is(err, permanent), false)
		})
	}
}
