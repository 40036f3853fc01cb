package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/drover/drover/schema"
)

// Ring asks a worker to attend to a session. Rings are hints: one that is lost
// is made up for by the doorbell, by a sweep or by a letter's sender.
type Ring struct {
	Session string `json:"session"`
	Bells   []Bell `json:"bells,omitempty"`
	Mail    []Mail `json:"mail,omitempty"`
	// Placed says that the sender chose this worker for a session with no owner.
	Placed bool `json:"placed,omitempty"`
	// Wake claims the session even if it has no command.
	Wake bool `json:"wake,omitempty"`
	// Yield asks an owner to park the session if it is idle.
	Yield bool `json:"yield,omitempty"`
	// Hops counts forwards, which workers with different views could repeat for ever.
	Hops int `json:"hops,omitempty"`
}

// Brings reports whether the ring has commands or letters for the session.
func (r Ring) Brings() bool { return len(r.Bells)+len(r.Mail) > 0 }

// encode leaves out the letters that do not fit one message, whose senders try again.
func (r Ring) encode() []byte {
	for {
		data, _ := schema.Encode(r) // it holds nothing that cannot be encoded
		if len(data) <= maxEntrySize || len(r.Mail) <= 1 {
			return data
		}
		r.Mail = r.Mail[:len(r.Mail)/2]
	}
}

// The requests that one worker serves.
const (
	verbRing  = "ring"
	verbDrain = "drain"
	verbAsk   = "ask"
)

// Ring sends a ring to the worker with that id.
func (c *Conn) Ring(worker string, ring Ring) {
	_ = c.NATS.Publish(c.Fleet.Subject("worker", worker, verbRing), ring.encode())
}

// Place is Ring that waits to be heard, so that the caller can choose again.
func (c *Conn) Place(ctx context.Context, worker string, ring Ring) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := c.request(ctx, c.Fleet.Subject("worker", worker, verbRing), ring.encode())
	return err
}

// Drain tells the worker with that id to drain, and returns once it has heard.
func (c *Conn) Drain(ctx context.Context, worker string) error {
	_, err := c.request(ctx, c.Fleet.Subject("worker", worker, verbDrain), nil)
	return err
}

// Ask makes one attempt at a query and reads the answer into the value that
// answer points to. A refusal is a *schema.Error.
func (c *Conn) Ask(ctx context.Context, subject string, body []byte, answer any) error {
	msg, err := c.request(ctx, subject, body)
	if err != nil {
		return err
	}
	// An answer may have an error field of its own, but never that alone.
	var failure schema.Failure
	if bytes.HasPrefix(msg.Data, []byte(`{"error":`)) && schema.Decode(msg.Data, &failure) == nil && failure.Error != nil {
		return failure.Error
	}
	return json.Unmarshal(msg.Data, answer)
}

// OwnerSubject is where one worker answers for a session that it owns.
func (c *Conn) OwnerSubject(worker, session string, query schema.Query) string {
	return c.Fleet.Subject("worker", worker, verbAsk, session, string(query))
}

// Question is a query that waits for its answer. A list has no Session or Query.
type Question struct {
	Session string
	Query   schema.Query
	Body    []byte
	// Forwarded says that another worker asks this one, as the session's owner.
	Forwarded bool
	msg       *nats.Msg
}

// Answer replies with a value, which may be a schema.Failure.
func (q Question) Answer(answer any) {
	data, err := schema.Encode(answer)
	if err == nil {
		err = q.msg.Respond(data)
	}
	if errors.Is(err, nats.ErrMaxPayload) {
		q.Answer(schema.Failure{Error: schema.Errorf(schema.CodeTooLarge, "the answer is %d bytes, more than the broker carries", len(data))})
	}
}

// Handlers are how a worker is reached. While one runs, further calls of it wait.
type Handlers struct {
	Ring  func(Ring)
	Drain func()
	Ask   func(Question)
}

// Serve calls the handlers for one worker's own subjects and for its share of
// the fleet's queries and uploads, until stop is called.
func (c *Conn) Serve(worker string, handlers Handlers) (stop func(), err error) {
	ask := func(forwarded bool) nats.MsgHandler {
		return func(msg *nats.Msg) {
			tokens := strings.Split(msg.Subject, ".")
			handlers.Ask(Question{tokens[len(tokens)-2], schema.Query(tokens[len(tokens)-1]), msg.Data, forwarded, msg})
		}
	}
	var subscriptions []*nats.Subscription
	stop = func() {
		for _, subscription := range subscriptions {
			_ = subscription.Unsubscribe() // it fails only on a closed connection
		}
	}
	for subject, handler := range map[string]nats.MsgHandler{
		c.Fleet.Subject("worker", worker, verbRing): func(msg *nats.Msg) {
			var ring Ring
			if json.Unmarshal(msg.Data, &ring) == nil && schema.ValidateSession(ring.Session) == nil {
				handlers.Ring(ring)
				_ = msg.Respond([]byte("{}")) // only Place waits for this
			}
		},
		c.Fleet.Subject("worker", worker, verbDrain): func(msg *nats.Msg) {
			_ = msg.Respond([]byte("{}")) // the sender asks again
			handlers.Drain()
		},
		c.OwnerSubject(worker, "*", "*"): ask(true),
		c.Fleet.Subject("upload", ">"):   c.relayUpload,
		c.Fleet.AskSubject("*", "*"):     ask(false),
		c.Fleet.ListSubject():            func(msg *nats.Msg) { handlers.Ask(Question{Body: msg.Data, msg: msg}) },
	} {
		subscription, err := c.NATS.QueueSubscribe(subject, "workers", handler)
		if err != nil {
			stop()
			return nil, err
		}
		subscriptions = append(subscriptions, subscription)
	}
	return stop, nil
}

// PublishDelta sends a delta to whoever listens now.
func (c *Conn) PublishDelta(delta schema.Delta) {
	data, _ := schema.Encode(delta) // it holds nothing that cannot be encoded
	_ = c.NATS.Publish(c.Fleet.LiveSubject(delta.Session), data)
}
