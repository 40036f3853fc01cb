package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/drover/drover/schema"
)

const (
	maxLayers = 64
	// chainSlack is the dead weight that is never worth a new base.
	chainSlack = 1 << 20
)

// Save checkpoints the selected files. If they are as committed has them, it
// stores nothing and returns committed. Otherwise it stores one layer, and
// returns either committed with that increment, or that base alone.
//
// The caller need not commit the result. A file that changes during Save is
// stored as it was read, and again by the next Save.
func (c *Copy) Save(ctx context.Context, store Store, committed []schema.Blob, what Selection) ([]schema.Blob, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.prepare(what); err != nil {
		return nil, err
	}
	top, err := openHostFolder(c.dir)
	if err != nil {
		return nil, fmt.Errorf("open the session's files: %w", err)
	}
	defer top.close()

	c.touched = true
	found := &scan{ctx: ctx, index: c.index, filter: c.filter, loans: c.loans, limit: c.disk.MaxCheckpointBytes}
	layers, next, err := found.save(top, store, committed)
	c.usage.Saved = max(c.usage.Saved, found.space)
	if err == nil {
		c.usage.Saved = found.space
	}
	c.reportUsage()
	if next != nil {
		next.writeTo(c.file(indexName))
	}
	return layers, err
}

// save runs the scan and stores what it finds. It also returns the step that the index
// has taken, if any.
func (s *scan) save(top folder, store Store, committed []schema.Blob) (layers []schema.Blob, next *step, err error) {
	s.buf, s.changed = buffers.Get().(*buffer), map[string]*entry{}
	defer buffers.Put(s.buf)
	if err := s.run(top); err != nil {
		return nil, nil, err
	}
	current := s.index.top == topOf(committed)
	if current && s.unchanged() || len(committed) == 0 && s.found == 0 {
		return committed, nil, nil
	}
	if current && worthExtending(committed, s) {
		next = s.increment()
	} else {
		next, committed = s.base(), nil
	}
	if next.To, err = put(s.ctx, store, func(w io.Writer) error { return pack(w, top, s, next) }); err != nil {
		return nil, nil, err
	}
	s.index.apply(next)
	return append(slices.Clip(committed), next.To), next, nil
}

func (c *Copy) prepare(what Selection) error {
	if c.closed {
		return errClosed
	}
	if c.index == nil {
		// Saving half a copy would erase the rest from the checkpoint.
		if _, whole := c.token(); !whole {
			return errors.New("the session's files are not restored")
		}
		c.index = loadIndex(c.file(indexName))
	}
	var err error
	if c.filter == nil || !c.filter.source.equal(what) {
		c.filter, err = newFilter(what)
	}
	return err
}

// worthExtending reports whether the chain would stay short, and at most about
// twice as heavy as a base.
func worthExtending(chain []schema.Blob, found *scan) bool {
	weight := found.index.weight
	for _, changed := range found.changed {
		weight += changed.Stamp.weight()
	}
	return len(chain) > 0 && len(chain) < maxLayers && weight <= 2*found.weight+chainSlack
}

var errAbandoned = errors.New("the store stopped reading")

// put streams what write produces into the store.
func put(ctx context.Context, store Store, write func(io.Writer) error) (schema.Blob, error) {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	blob, err := store.Put(ctx, r)
	r.CloseWithError(errAbandoned)
	if writeErr := <-written; writeErr != nil && (err == nil || !errors.Is(writeErr, errAbandoned)) {
		return schema.Blob{}, writeErr
	}
	if err != nil {
		return schema.Blob{}, fmt.Errorf("store a layer: %w", err)
	}
	return blob, nil
}
