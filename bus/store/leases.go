package store

import (
	"context"
	"errors"
)

// Lease routes a live session's commands to a worker.
type Lease struct {
	// Held is false for a parked session, which has no lease.
	Held bool `json:"held"`
	// Worker is a worker's id. It is empty for a session that has work waiting
	// and no owner, so that every sweep finds it.
	Worker string `json:"worker"`
	// FailedOn names the workers that could not launch the session for the work that waits now.
	// It steers the session away from them, and bounds how often it is handed on.
	FailedOn []string `json:"failed_on,omitempty"`
	Revision uint64   `json:"-"`
}

// Lease asks the leader for a session's lease.
func (c *Conn) Lease(ctx context.Context, session string) (Lease, error) {
	lease, revision, err := readKey[Lease](ctx, c, c.leases, session)
	lease.Revision = revision
	return lease, err
}

// PointLease replaces the lease that was read with one that names a worker, or
// fails with ErrConflict. A claimant reads the log first: otherwise a slow one
// could win the log while the lease names another.
func (c *Conn) PointLease(ctx context.Context, session string, read Lease, worker string) (Lease, error) {
	lease := Lease{Held: true, Worker: worker, FailedOn: read.FailedOn}
	var err error
	lease.Revision, err = writeKey(ctx, c, c.leases, session, lease, read.Revision, 0)
	return lease, err
}

// ReleaseLease gives up a lease, unless another worker has taken it. If the
// session still has work, the lease stays and names nobody.
func (c *Conn) ReleaseLease(ctx context.Context, session string, held Lease, hasWork bool) error {
	err := Retry(ctx, func() (err error) {
		if hasWork {
			_, err = c.PointLease(ctx, session, held, "")
		} else {
			_, err = c.deleteKey(ctx, c.leases, session, held.Revision)
		}
		return err
	})
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

// RestoreLease points a lease that was lost with its bucket, unless the session has had one since.
func (c *Conn) RestoreLease(ctx context.Context, session, worker string) error {
	_, err := c.PointLease(ctx, session, Lease{}, worker)
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

// Leases mirrors every lease.
func (c *Conn) Leases() *Mirror[Lease] {
	return &Mirror[Lease]{conn: c, bucket: c.leases, values: map[string]Lease{}}
}
