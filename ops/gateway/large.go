package gateway

import (
	"context"
	"slices"

	"github.com/drover/drover/schema"
)

// largeRoom bounds the bytes of the large values that all answers hold at once. Each
// is in memory some three times.
const largeRoom = 128 << 20

// reserve waits for room for an answer's large values. It gives up what the exchange
// had before.
func (x *exchange) reserve(ctx context.Context, size int64) error {
	x.release()
	if size = min(size, largeRoom); size == 0 {
		return nil
	}
	err := x.room.Acquire(ctx, size)
	if err == nil {
		x.reserved = size
	}
	return err
}

func (x *exchange) release() {
	if x.reserved > 0 {
		x.room.Release(x.reserved)
		x.reserved = 0
	}
}

func (g *Gateway) resolve(ctx context.Context, x *exchange, events ...*schema.Event) error {
	var size int64
	for _, event := range events {
		size += event.LargeSize()
	}
	err := x.reserve(ctx, size)
	for i := 0; i < len(events) && err == nil; i++ {
		err = g.client.Resolve(ctx, events[i])
	}
	return err
}

func (g *Gateway) history(x *exchange) error {
	return query(func(ctx context.Context, session string, query schema.HistoryQuery) (schema.History, error) {
		page, err := g.client.History(ctx, session, query)
		if err != nil {
			return page, err
		}
		order := slices.All(page.Events)
		if query.Backwards() {
			order = slices.Backward(page.Events)
		}
		var kept []*schema.Event
		var size int64
		for i, event := range order {
			if size += event.LargeSize(); size > g.largePage && len(kept) > 0 {
				break
			}
			kept = append(kept, &page.Events[i])
		}
		err = g.resolve(ctx, x, kept...)
		cut := len(page.Events) - len(kept)
		if page.More = page.More || cut > 0; query.Backwards() {
			page.Events = page.Events[cut:]
		} else {
			page.Events = page.Events[:len(kept)]
		}
		return page, err
	})(x)
}

func (g *Gateway) diff(x *exchange) error {
	return plainQuery(func(ctx context.Context, session string) (schema.Diff, error) {
		diff, err := g.client.Diff(ctx, session)
		if err == nil {
			err = x.reserve(ctx, diff.LargeSize())
		}
		if err == nil {
			err = g.client.ResolveDiff(ctx, &diff)
		}
		return diff, err
	})(x)
}
