package runner

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
)

// choreDelay is how long the writes wait that nobody waits for: a command's acknowledgement,
// and the row of a running session. They would hold up a turn's first output, and a short
// turn's ending.
const choreDelay = 50 * time.Millisecond

// batch is what one log entry gives readers.
type batch struct {
	events []store.Logged
	row    *store.Row
	// done is closed once all before it is out.
	done chan struct{}
}

// publisher copies a session's log to the event stream and to its row, beside
// the appends. When it falls far behind, it holds them up.
type publisher struct {
	outbox *store.Outbox
	rows   *store.RowWriter
	// row is the latest.
	row, written store.Row
	batches      chan batch
	ctx          context.Context
	cancel       context.CancelCauseFunc
	stopped      chan struct{}
}

func startPublisher(ctx context.Context, conn *store.Conn, id string, published uint64) *publisher {
	p := &publisher{
		outbox: conn.Outbox(id, published), rows: conn.RowWriter(id),
		batches: make(chan batch, 16), stopped: make(chan struct{}),
	}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	go func() {
		defer close(p.stopped)
		p.cancel(p.run())
	}()
	return p
}

func (p *publisher) stop() {
	p.cancel(nil)
	<-p.stopped
}

func (p *publisher) send(b batch) error {
	select {
	case p.batches <- b:
		return nil
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	}
}

// flush returns once all that was sent is out.
func (p *publisher) flush() error {
	done := make(chan struct{})
	if err := p.send(batch{done: done}); err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	}
}

func (p *publisher) run() (err error) {
	var rowDue <-chan time.Time
	for err == nil {
		select {
		case <-p.ctx.Done():
			return nil
		case <-rowDue:
			rowDue, err = nil, p.writeRow()
		case b := <-p.batches:
			if err = p.publish(b); rowDue == nil && p.row.Status == schema.StatusRunning {
				rowDue = time.After(choreDelay)
			}
		}
	}
	return err
}

func (p *publisher) publish(b batch) error {
	p.row = *cmp.Or(b.row, &p.row)
	// Whoever hears that a session was created, changed or deleted finds it so
	// in a list. A mere change of status does not hold events up.
	if !reflect.DeepEqual(withoutStatus(p.row), withoutStatus(p.written)) {
		if err := p.writeRow(); err != nil {
			return err
		}
	}
	err := p.outbox.Publish(p.ctx, b.events...)
	if err == nil && (b.done != nil || len(p.batches) == 0 && p.row.Status != schema.StatusRunning) {
		err = p.writeRow()
	}
	if err == nil && b.done != nil {
		close(b.done)
	}
	return err
}

func withoutStatus(row store.Row) store.Row {
	row.Status, row.Reason, row.UpdatedAt, row.LogSeq, row.Holder = "", "", time.Time{}, 0, ""
	return row
}

func (p *publisher) writeRow() error {
	if p.written.LogSeq = p.row.LogSeq; reflect.DeepEqual(p.row, p.written) {
		return nil
	}
	p.written = p.row
	return store.AwaitRoom(p.ctx, func() error { return p.rows.Write(p.ctx, p.row) })
}
