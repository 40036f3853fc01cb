package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
)

var errCutShort = errors.New("an event was cut short")

// positionPatience bounds how long a broker that is away holds up a stream's first heartbeat.
const positionPatience = time.Second

// checkPosition refuses a position that a restore has discarded, with a status that stops an EventSource from
// reconnecting. If it cannot tell, the stream itself ends at such a position, and the next request is refused.
func (g *Gateway) checkPosition(x *exchange, after uint64) error {
	ctx, cancel := context.WithTimeout(x.Context(), positionPatience)
	defer cancel()
	if err := g.client.CheckPosition(ctx, x.session, after); schema.CodeOf(err) == schema.CodeRestored {
		return err
	}
	return nil
}

func (g *Gateway) streamEvents(x *exchange) error {
	from, err := parameters[struct {
		After uint64 `json:"after"`
	}](x)
	if err != nil {
		return err
	}
	if last := x.Header.Get("Last-Event-ID"); last != "" {
		if from.After, err = strconv.ParseUint(last, 10, 64); err != nil {
			return schema.Errorf(schema.CodeInvalid, "Last-Event-ID must be the seq of an event")
		}
	}
	if err := g.checkPosition(x, from.After); err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold events back
	var mu sync.Mutex
	send := func(frame []byte) error {
		mu.Lock()
		defer mu.Unlock()
		if x.cutShort {
			return errCutShort // a blank line would pass half an event off as a whole one
		}
		_, err := x.Write(frame)
		return err
	}
	if send([]byte(": heartbeat\nretry: 1000\n\n")) != nil || x.Method == http.MethodHead {
		return nil
	}
	ctx, release := g.hold(x, func(context.Context) error { return send([]byte(": heartbeat\n\n")) })
	defer release()
	sendUpdate := func(update bus.Update) (err error) {
		var large splicer
		if update.Event != nil {
			large, err = g.prepareEvents(ctx, update.Event)
			if err != nil {
				return err
			}
		}
		mu.Lock()
		defer mu.Unlock()
		return large.write(ctx, x, frameOf(update))
	}
	for update, err := range g.client.WatchLive(ctx, x.session, from.After) {
		err = cmp.Or(context.Cause(ctx), err)
		if err == nil {
			err = sendUpdate(update)
		}
		if x.cutShort {
			return err
		}
		if err != nil {
			g.logFault(x, err)
			_ = send(fmt.Appendf(nil, ": ended: %q\n\n", failureOf(err))) // the reader may be what has ended
			break
		}
	}
	return nil
}

func frameOf(update bus.Update) []byte {
	if update.Event == nil {
		data, _ := schema.Encode(update.Delta) // it was decoded from JSON
		return fmt.Appendf(nil, "data: %s\n\n", data)
	}
	data, _ := update.Event.MarshalJSON() // likewise
	return fmt.Appendf(nil, "id: %d\ndata: %s\n\n", update.Event.Seq, data)
}
