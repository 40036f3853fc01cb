package bus

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/drover/drover/schema"
)

const (
	// checkEvery is how soon a viewer finds that it missed the last output, or that
	// the terminal has ended. Asking also keeps the session from being parked.
	checkEvery = 5 * time.Second
	// repaintGap is the least time between screens during a flood.
	repaintGap = 100 * time.Millisecond
	// maxUnviewed bounds the messages that wait for a slow viewer.
	maxUnviewed = 256
	maxKeys     = 64 << 10
)

// Terminal is a handle on one of a session's terminals, which must have been opened
// with a schema.TerminalOpen.
type Terminal struct {
	client      *Client
	session, id string
}

// Terminal names a terminal by its resource id.
func (c *Client) Terminal(session, id string) (Terminal, error) {
	return Terminal{c, session, id}, cmp.Or(schema.ValidateSession(session), schema.ValidateTerminalID(id))
}

// Frame is what a viewer draws next.
type Frame struct {
	// Data is for a terminal, and holds only whole sequences that draw or set a mode.
	Data []byte
	// Screen is set if Data draws the whole screen anew.
	Screen *schema.Screen
}

// View yields the current screen and then the output, with no gap. A viewer that
// falls behind gets a new screen in place of what it missed. It ends with an error:
// the context's, or one with schema.CodeTerminalExited.
func (t Terminal) View(ctx context.Context) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		if err := t.view(ctx, func(frame Frame) bool { return yield(frame, nil) }); err != nil {
			yield(Frame{}, err)
		}
	}
}

func (t Terminal) view(ctx context.Context, show func(Frame) bool) error {
	messages := make(chan *nats.Msg, maxUnviewed)
	subscription, err := t.client.conn.NATS.ChanSubscribe(t.subject(schema.ChannelOut), messages)
	if err != nil {
		return err
	}
	defer subscription.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	var at schema.Position
	check, due, dropped := time.NewTimer(0), true, 0
	defer check.Stop()
	for painted := (time.Time{}); ; {
		// What has come is shown before the terminal is asked where it stands.
		checks := check.C
		if len(messages) > 0 && !due {
			checks = nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case msg := <-messages:
			data, follows := sequel(msg, at)
			if lost, _ := subscription.Dropped(); !due && (!follows || lost > dropped) {
				due, dropped = true, lost
				check.Reset(time.Until(painted.Add(repaintGap)))
			}
			if at.Offset += uint64(len(data)); len(data) > 0 && !show(Frame{Data: data}) {
				return nil
			}
		case <-checks:
			screen, err := t.client.Screen(ctx, t.session, schema.ScreenQuery{Terminal: t.id, Paint: true, Unless: at})
			if schema.CodeOf(err) == schema.CodeNotReady {
				check.Reset(time.Second)
				continue
			} else if err != nil {
				return err
			}
			if at, due, painted = screen.Position, false, time.Now(); screen.Paint != "" && !show(Frame{[]byte(screen.Paint), &screen}) {
				return nil
			}
			check.Reset(checkEvery)
		}
	}
}

// sequel returns the part of a message that lies after a position, or reports that
// something is missing in between.
func sequel(msg *nats.Msg, at schema.Position) (data []byte, follows bool) {
	offset, err := strconv.ParseUint(msg.Header.Get(schema.HeaderOffset), 10, 64)
	if err != nil || msg.Header.Get(schema.HeaderStream) != at.Stream || offset > at.Offset {
		return nil, false
	}
	return msg.Data[min(at.Offset-offset, uint64(len(msg.Data))):], true
}

// Type returns once the terminal has taken the keys. It is never tried twice: after
// an error they may have arrived or not.
func (t Terminal) Type(ctx context.Context, keys []byte) error {
	for piece := range slices.Chunk(keys, maxKeys) {
		if err := t.tell(ctx, schema.ChannelIn, piece); err != nil {
			return err
		}
	}
	return nil
}

// Resize changes the terminal's size, for every viewer.
func (t Terminal) Resize(ctx context.Context, size schema.Size) error {
	body, _ := schema.Encode(size) // it holds two numbers
	return t.tell(ctx, schema.ChannelSize, body)
}

func (t Terminal) tell(ctx context.Context, channel schema.Channel, body []byte) error {
	err := t.client.conn.Ask(ctx, t.subject(channel), body, &struct{}{})
	if errors.Is(err, nats.ErrNoResponders) {
		return schema.Errorf(schema.CodeTerminalExited, "%s is not running", t.id)
	}
	return err
}

func (t Terminal) subject(channel schema.Channel) string {
	return t.client.conn.Fleet.TerminalSubject(t.session, t.id, channel)
}
