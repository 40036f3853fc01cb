package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/drover/drover/schema"
)

// Retry calls attempt until it succeeds, fails for a reason that waiting cannot mend, or the
// context ends. Failures that go on for StallAfter are reported to the context's Stalls.
func Retry(ctx context.Context, attempt func() error) error {
	streak := NewStreak(ctx)
	defer streak.End()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		began := time.Now()
		err := attempt()
		if !transient(err) {
			return err
		}
		if ctx.Err() == nil {
			streak.Fail(began, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last error: %w", context.Cause(ctx), withoutVerdict(err))
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// Retried is Retry for an attempt with a result.
func Retried[T any](ctx context.Context, attempt func() (T, error)) (result T, err error) {
	err = Retry(ctx, func() error {
		result, err = attempt()
		return err
	})
	return result, err
}

// AwaitRoom repeats a write for as long as it fails with ErrFull, and reports that as Retry does.
func AwaitRoom(ctx context.Context, write func() error) error {
	streak := NewStreak(ctx)
	defer streak.End()
	for {
		began := time.Now()
		err := write()
		if !errors.Is(err, ErrFull) {
			return err
		}
		streak.Fail(began, err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

// permanent are the errors that repeating an attempt cannot mend.
var permanent = []error{ErrFenced, ErrConflict, ErrFull, ErrFormat, nats.ErrMaxPayload}

// transient reports whether Retry tries again after an error.
func transient(err error) bool {
	if err == nil || errors.Is(err, nats.ErrConnectionClosed) {
		return false
	}
	if _, marked := errors.AsType[again](err); marked {
		return true
	}
	if _, local := errors.AsType[*fs.PathError](err); local {
		return false
	}
	for _, target := range permanent {
		if errors.Is(err, target) {
			return false
		}
	}
	return schema.CodeOf(err) == ""
}

// again is an error that Retry repeats, whatever its cause.
type again struct {
	cause error
	// pending is as in Pending.
	pending bool
}

func (a again) Error() string { return a.cause.Error() }
func (a again) Unwrap() error { return a.cause }

// Again has Retry repeat an attempt that failed with an error which would otherwise end it.
// It returns nil for nil.
func Again(err error) error {
	if err == nil {
		return nil
	}
	return again{cause: err}
}

// Pending is Again for an attempt that waits for another party, such as a slow worker. It is
// logged and counted like any other, but does not make this process unready.
func Pending(err error) error {
	if err == nil {
		return nil
	}
	return again{cause: err, pending: true}
}

// withoutVerdict keeps the cause of an attempt that was to be repeated from passing for the
// outcome: to a caller, ErrConflict or a *schema.Error would mean that the matter is settled.
func withoutVerdict(err error) error {
	if marked, ok := errors.AsType[again](err); ok && !transient(marked.cause) {
		return errors.New(err.Error())
	}
	return err
}

// untilPermitted has Retry outlast a refusal by the broker's permissions. It is for the writes
// that a worker cannot do without, and that no caller could be told of.
func untilPermitted(err error) error {
	if schema.CodeOf(err) == schema.CodeForbidden {
		return Again(err)
	}
	return err
}
