package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover/drover/schema"
)

// markerLife is how long a deleted key leaves a marker for mirrors to find.
const markerLife = 10 * time.Minute

// readKey asks the leader for a key's value and revision. A key that is absent
// or deleted has the zero value.
func readKey[T any](ctx context.Context, c *Conn, bucket stream, key string) (value T, revision uint64, err error) {
	msg, err := c.last(ctx, bucket, key)
	if err == nil && len(msg.Data) > 0 {
		if err = json.Unmarshal(msg.Data, &value); err != nil {
			err = fmt.Errorf("%w: %s: %w", ErrFormat, msg.Subject, err)
		}
	}
	return value, msg.Seq, err
}

// writeKey replaces the given revision of a key, or fails with ErrConflict. The
// library's Update would drop the time to live.
func writeKey[T any](ctx context.Context, c *Conn, bucket stream, key string, value T, revision uint64, ttl time.Duration) (uint64, error) {
	data, err := schema.Encode(value)
	if err != nil {
		return 0, err
	}
	return c.publish(ctx, &nats.Msg{Subject: bucket.prefix + key, Data: data},
		jetstream.WithExpectLastSequencePerSubject(revision), jetstream.WithMsgTTL(ttl))
}

func (c *Conn) deleteKey(ctx context.Context, bucket stream, key string, revision uint64) (uint64, error) {
	return c.publish(ctx, &nats.Msg{Subject: bucket.prefix + key, Header: nats.Header{"KV-Operation": {"DEL"}}},
		jetstream.WithExpectLastSequencePerSubject(revision), jetstream.WithMsgTTL(markerLife))
}

// Mirror follows a bucket's changes. While there are none, a Sync is one request
// however many keys the bucket has.
type Mirror[T any] struct {
	conn   *Conn
	bucket stream
	// gone marks a value that stands for a deletion. It may be nil.
	gone func(T) bool

	syncing sync.Mutex
	from    uint64
	synced  time.Time

	mu     sync.RWMutex
	values map[string]T
}

// keysPerRead is about how many keys the broker visits in the time of one read.
// It visits every key of a bucket for each batch, to count what is left.
const keysPerRead = 1000

// Sync brings the mirror up to date and tells changed, if that is not nil, of
// each change. The zero value stands for a key that is absent.
func (m *Mirror[T]) Sync(ctx context.Context, changed func(key string, old, now T)) error {
	m.syncing.Lock()
	defer m.syncing.Unlock()
	var none T
	set := func(key string, value T, present bool) {
		m.mu.Lock()
		old := m.values[key]
		if present {
			m.values[key] = value
		} else {
			value = none
			delete(m.values, key)
		}
		m.mu.Unlock()
		if changed != nil {
			changed(key, old, value)
		}
	}
	// After so long, the markers of deletions may have gone unseen.
	if time.Since(m.synced) > markerLife/2 {
		for key := range m.values {
			set(key, none, false)
		}
		m.from, m.synced = 0, time.Now()
	}
	for msg, err := range m.conn.scan(ctx, m.bucket, ">", m.from, len(m.values)/keysPerRead) {
		if err != nil {
			return err
		}
		var value T
		present := json.Unmarshal(msg.Data, &value) == nil && (m.gone == nil || !m.gone(value))
		// The subject shares its memory with all the message's headers.
		set(strings.Clone(strings.TrimPrefix(msg.Subject, m.bucket.prefix)), value, present)
		m.from = msg.Seq + 1
	}
	m.synced = time.Now()
	return nil
}

// Reset has the next Sync start over. A bucket that was made again counts its revisions from 1.
func (m *Mirror[T]) Reset() {
	m.syncing.Lock()
	defer m.syncing.Unlock()
	m.synced = time.Time{}
}

// Get returns a key's value as of the last Sync, or the zero value.
func (m *Mirror[T]) Get(key string) T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.values[key]
}

// Select returns the keys whose values match, in no order.
func (m *Mirror[T]) Select(match func(key string, value T) bool) []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var keys []string
	for key, value := range m.values {
		if match(key, value) {
			keys = append(keys, key)
		}
	}
	return keys
}
