package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover/drover/schema"
)

// redeliverAfter is how long a ring that nobody acknowledges stays quiet.
const redeliverAfter = 5 * time.Second

// Position is a command's place in the command stream.
type Position struct {
	// Stream is when the stream was created, in Unix nanoseconds. A stream that is
	// made again counts from 1 again.
	Stream int64  `json:"stream"`
	Seq    uint64 `json:"seq"`
	// Time is when the command was stored, in Unix nanoseconds.
	Time int64 `json:"time"`
}

// Covers reports whether a session whose cursor is p has admitted the command at
// other. A stream restored from a backup is new, but its commands are not.
func (p Position) Covers(other Position) bool {
	return other.Seq <= p.Seq && (other.Stream == p.Stream || other.Time <= p.Time)
}

// DefaultID is the id of a command that brings none.
func (p Position) DefaultID() string { return "@" + strconv.FormatUint(p.Seq, 10) }

// Command is a command as it was published. Nothing in it has been checked.
type Command struct {
	Position
	Session string
	Name    schema.CommandName
	Body    []byte
}

func (c *Conn) command(stream int64, msg stored) Command {
	session, name, _ := strings.Cut(strings.TrimPrefix(msg.Subject, c.commands.prefix), ".")
	return Command{Position{stream, msg.Seq, msg.Time.UnixNano()}, session, schema.CommandName(name), msg.Data}
}

// SendCommand stores a command and returns its sequence. Its retries are stored
// once if they fall within the broker's duplicate window.
func (c *Conn) SendCommand(ctx context.Context, session string, name schema.CommandName, body []byte) (uint64, error) {
	attempt := jetstream.WithMsgID(rand.Text())
	seq, err := Retried(ctx, func() (uint64, error) {
		return c.publish(ctx, &nats.Msg{Subject: c.Fleet.CommandSubject(session, name), Data: body}, attempt)
	})
	switch {
	case !errors.Is(err, ErrFull):
		return seq, err
	case strings.Contains(err.Error(), "per subject"): // the server has one code for both limits
		return 0, schema.Errorf(schema.CodeQueueFull, "%d %s commands of this session are unread", maxWaitingCommands, name)
	default:
		return 0, schema.Errorf(schema.CodeStorageFull, "%v", err)
	}
}

// NextCommand reads the first of a session's commands that its cursor does not
// cover. That none is found proves nothing.
func (c *Conn) NextCommand(ctx context.Context, session string, stream int64, cursor Position) (Command, bool, error) {
	from := uint64(1)
	if cursor.Stream == stream {
		from = cursor.Seq + 1
	}
	for {
		// A filter that ended in * would skip a command named >.
		msg, err := c.next(ctx, c.commands, session+".>", from)
		if err != nil || msg.Seq == 0 {
			return Command{}, false, err
		}
		if command := c.command(stream, msg); !cursor.Covers(command.Position) {
			return command, true, nil
		}
		from = msg.Seq + 1
	}
}

// Bell says that a session has commands up to a position.
type Bell struct {
	Position
	// Reply is the subject that acknowledges the command.
	Reply string `json:"reply"`
}

// Ack removes the bell's command from the stream. A committed cursor must cover it.
// If the acknowledgement is lost the bell rings again.
func (c *Conn) Ack(bell Bell) { _ = c.NATS.Publish(bell.Reply, []byte("+ACK")) }

// Snooze has the bell ring again shortly, at any worker.
func (c *Conn) Snooze(bell Bell) {
	_ = c.NATS.Publish(bell.Reply, fmt.Appendf(nil, `-NAK {"delay":%d}`, 500*time.Millisecond))
}

// Doorbell is the one consumer of commands, which all workers share.
type Doorbell struct {
	// Stream is as in Position.
	Stream   int64
	conn     *Conn
	consumer jetstream.Consumer
}

// Doorbell finds or makes the consumer. Its name holds the stream's creation
// time, so no worker takes a new stream's sequences for the old one's.
func (c *Conn) Doorbell(ctx context.Context) (*Doorbell, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := c.js.Stream(ctx, c.commands.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_ = c.Setup(ctx, Sizes{}) // the caller's next attempt shows whether it worked
	}
	if err != nil {
		return nil, err
	}
	created := stream.CachedInfo().Created.UnixNano()
	name := fmt.Sprint("doorbell-", created)
	consumer, err := stream.Consumer(ctx, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		for other := range stream.ConsumerNames(ctx).Name() {
			if strings.HasPrefix(other, "doorbell-") && other < name {
				_ = stream.DeleteConsumer(ctx, other) // if it stays, the next call fails
			}
		}
		consumer, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: name, AckPolicy: jetstream.AckExplicitPolicy, AckWait: redeliverAfter, MaxDeliver: -1,
			MaxAckPending: 100 * maxWaitingCommands, MaxWaiting: 8192,
		})
	}
	return &Doorbell{created, c, consumer}, err
}

// Listen calls ring for each command until the context ends or the consumer
// falls silent. The caller then gets a new Doorbell.
func (d *Doorbell) Listen(ctx context.Context, ring func(Command, Bell)) error {
	messages, err := d.consumer.Messages(jetstream.PullMaxMessages(64),
		jetstream.PullExpiry(10*time.Second), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	// Draining hands on what was already delivered, which would otherwise wait to
	// be delivered again.
	defer context.AfterFunc(ctx, func() {
		messages.Drain()
		time.AfterFunc(time.Second, messages.Stop)
	})()
	for {
		msg, err := messages.Next()
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		command := d.conn.command(d.Stream, stored{msg.Subject(), meta.Sequence.Stream, msg.Data(), meta.Timestamp})
		ring(command, Bell{command.Position, msg.Reply()})
	}
}
