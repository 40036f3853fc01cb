package terminal

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/schema"
)

const (
	// maxUnsent is how far the follower may fall behind before it misses output.
	maxUnsent = 512 << 10
	// Output waits to be drawn in up to two batches of maxBatch bytes. Batches that
	// fill faster than floodPace are a flood, of which only the end is drawn.
	maxBatch  = 128 << 10
	floodPace = 500 * time.Millisecond
)

// output takes what a program writes. Writing never waits for a reader, and draws
// only when the program asks where its cursor is, or to bound the backlog.
type output struct {
	// drawing guards the screen, and is taken before mu.
	drawing sync.Mutex
	screen  screen

	mu       sync.Mutex
	sieve    sieve
	position schema.Position
	// older and newer are not yet drawn.
	older, newer batch
	// unsent ends at position. news is false once the follower knows of all that.
	unsent []byte
	news   bool
	// changed is made for whoever waits, and closed by the next change.
	changed chan struct{}
}

type batch struct {
	data []byte
	// before is the state at its start, and afterGap says that what led there is lost.
	before   state
	afterGap bool
	began    time.Time
}

func (o *output) init(stream string, size schema.Size) {
	o.position.Stream = stream
	o.sieve.init(size)
}

// write returns the answers to what the program asked.
func (o *output) write(data []byte) (answers []byte) {
	for len(data) > 0 {
		o.mu.Lock()
		before := o.sieve.state
		var kept []byte
		kept, data = o.sieve.sift(data)
		crowded := o.add(kept, before)
		asked := o.sieve.cursorQuestion
		answers = append(answers, o.sieve.takeAnswers()...)
		o.mu.Unlock()
		if crowded || asked != "" {
			o.draw(func(s *screen, _ state, _ schema.Position) { answers = append(answers, s.reportCursor(asked)...) })
		}
	}
	return answers
}

// add reports that the backlog must be drawn now.
func (o *output) add(data []byte, before state) (crowded bool) {
	if len(data) == 0 {
		return false
	}
	if len(o.unsent) > maxUnsent {
		o.unsent = o.unsent[:0]
	}
	o.unsent = append(o.unsent, data...)
	o.position.Offset += uint64(len(data))
	o.announce()

	if len(o.newer.data) == 0 {
		o.newer.before, o.newer.began = before, time.Now()
	}
	if o.newer.data = append(o.newer.data, data...); len(o.newer.data) < maxBatch {
		return false
	}
	if time.Since(o.newer.began) > floodPace {
		return true
	}
	o.newer.afterGap = len(o.older.data) > 0
	o.older, o.newer = o.newer, batch{data: o.older.data[:0]}
	return false
}

func (o *output) announce() {
	if o.news = true; o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

// draw brings the screen up to date, and lets look see it.
func (o *output) draw(look func(*screen, state, schema.Position)) {
	o.drawing.Lock()
	defer o.drawing.Unlock()
	o.mu.Lock()
	older, newer, now, position := o.older, o.newer, o.sieve.state, o.position
	o.older, o.newer = batch{}, batch{}
	o.mu.Unlock()
	o.screen.feed(now.size, older, newer)
	look(&o.screen, now, position)
}

func (o *output) resize(size schema.Size, tellProgram func()) {
	o.drawing.Lock()
	defer o.drawing.Unlock()
	o.mu.Lock()
	older, newer, before := o.older, o.newer, o.sieve.state
	if size == before.size {
		o.mu.Unlock()
		return
	}
	o.older, o.newer = batch{}, batch{}
	o.sieve.size, o.sieve.margins = size, ""
	// The gap in the offsets makes every viewer ask for the screen again.
	o.position.Offset, o.unsent = o.position.Offset+1, nil
	o.announce()
	tellProgram()
	o.mu.Unlock()
	if o.screen.emulator != nil || len(older.data)+len(newer.data) > 0 {
		// What was written for the old size is drawn at that size.
		o.screen.feed(before.size, older, newer)
		o.screen.guard(size, func() { o.screen.resize(size, before) })
	}
}

// take returns the output that it has not returned yet, and says where that begins.
func (o *output) take() (at schema.Position, data []byte, news bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	at, data, news = o.position, o.unsent, o.news
	o.unsent, o.news = nil, false
	at.Offset -= uint64(len(data))
	return at, data, news
}

// Changed returns a channel that is closed by the next output or resize. Take it
// before looking at the screen.
func (t *Terminal) Changed() <-chan struct{} {
	o := &t.output
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return o.changed
}

// Position is the end of the output so far, with the size.
func (t *Terminal) Position() (schema.Position, schema.Size) {
	o := &t.output
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.position, o.sieve.size
}

// TakesPaste reports that the program has asked for bracketed paste.
func (t *Terminal) TakesPaste() bool {
	o := &t.output
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sieve.modes.isSet(modePaste)
}

// Key takes what a key sends at first, and returns what it sends in the program's present mode.
func (t *Terminal) Key(sequence string) string {
	o := &t.output
	o.mu.Lock()
	defer o.mu.Unlock()
	if final, is := strings.CutPrefix(sequence, "\x1b["); is && len(final) == 1 && strings.ContainsAny(final, "ABCDHF") && o.sieve.modes.isSet(modeArrows) {
		return "\x1bO" + final
	}
	return sequence
}

// Next waits for the output that it has not returned yet, and says where that
// begins. If it was not called for a while, some is missing before it. After the
// last output it returns ErrExited. One goroutine at a time may call it.
func (t *Terminal) Next(ctx context.Context) (schema.Position, []byte, error) {
	for ended := false; ; {
		changed := t.Changed()
		at, data, news := t.output.take()
		if news {
			return at, data, nil
		}
		if ended {
			return at, nil, ErrExited
		}
		select {
		case <-changed:
		case <-t.done:
			ended = true
		case <-ctx.Done():
			return at, nil, ctx.Err()
		}
	}
}
