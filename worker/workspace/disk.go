package workspace

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/drover/drover/schema"
)

// DefaultMaxCheckpointBytes is the usual limit on a session's saved files.
const DefaultMaxCheckpointBytes = 5 << 30

// Disk is all the copies of one worker. No other process may use its folder.
type Disk struct {
	// MaxCheckpointBytes bounds the files that one Save selects. Set it before
	// any copy is opened.
	MaxCheckpointBytes int64
	// Keep reports whether a session's copy must not be evicted. After an error no more are. Set
	// it before any copy is opened.
	Keep func(session string) (bool, error)

	dir      string
	maxBytes int64
	boot     string

	discarded, overfull chan struct{}
	// erasing is held while one item of trash is erased.
	erasing sync.Mutex

	mu     sync.Mutex
	copies map[string]*record
	// open has those that are in use, and stored the others.
	open   map[string]*record
	stored *btree.BTreeG[lastUse]
	total  int64
	trash  []trash
}

// record is a copy that is in use, or on the disk, or both.
type record struct {
	usage usage
	// lastUsed is in Unix nanoseconds.
	lastUsed int64
	// walked is what Measure found of a copy in use, when its lastUsed was walkedAt.
	walked, walkedAt int64
	// removals counts how often the copy was removed while in use, which makes a walk void.
	removals int
}

func (r *record) size() int64 { return max(r.usage.total(), r.walked) }

type lastUse struct {
	at      int64
	session string
}

func (u lastUse) before(other lastUse) bool {
	return u.at < other.at || u.at == other.at && u.session < other.session
}

// OpenDisk finds the copies of an earlier run in dir, which it creates if need
// be. Evict holds them to maxBytes.
func OpenDisk(dir string, maxBytes int64) (*Disk, error) {
	boot, err := bootID()
	if err != nil {
		return nil, fmt.Errorf("identify this boot: %w", err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	d := &Disk{
		MaxCheckpointBytes: DefaultMaxCheckpointBytes,
		dir:                dir, maxBytes: maxBytes, boot: boot, copies: map[string]*record{}, stored: btree.NewG(32, lastUse.before),
		Keep: func(string) (bool, error) { return false, nil },
		open: map[string]*record{}, discarded: make(chan struct{}, 1), overfull: make(chan struct{}, 1),
	}
	for _, item := range found {
		if strings.HasPrefix(item.Name(), TrashPrefix) {
			left := readRecord(filepath.Join(dir, item.Name(), usageName))
			d.trash = append(d.trash, trash{name: item.Name(), bytes: left.size()})
		} else if session, ok := sessionOf(item.Name()); ok && item.IsDir() {
			r := readRecord(filepath.Join(dir, item.Name(), usageName))
			d.copies[session], d.total = r, d.total+r.usage.total()
			d.stored.ReplaceOrInsert(lastUse{r.lastUsed, session})
		}
	}
	return d, nil
}

func readRecord(path string) *record {
	r := &record{}
	if info, err := os.Stat(path); err == nil {
		text, _ := os.ReadFile(path)
		_, _ = fmt.Sscan(string(text), &r.usage.Saved, &r.usage.Other)
		r.lastUsed = info.ModTime().UnixNano()
	}
	return r
}

// folderOf names a session's folder: its id, and a mask of its capital letters
// for file systems that ignore case.
func folderOf(session string) string {
	capitals := new(big.Int)
	for i, letter := range session {
		if 'A' <= letter && letter <= 'Z' {
			capitals.SetBit(capitals, i, 1)
		}
	}
	return session + "." + capitals.Text(16)
}

func sessionOf(folder string) (string, bool) {
	session, _, _ := strings.Cut(folder, ".")
	return session, schema.ValidateSession(session) == nil && folderOf(session) == folder
}

// Open marks a session's copy as in use, whether or not there is one. It does
// not touch the disk.
func (d *Disk) Open(session string) (*Copy, error) {
	if err := schema.ValidateSession(session); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r, exists := d.copies[session]
	if !exists {
		r = &record{}
		d.copies[session] = r
	}
	if d.open[session] != nil {
		return nil, ErrInUse
	}
	d.open[session] = r
	d.stored.Delete(lastUse{r.lastUsed, session})
	return &Copy{
		disk: d, session: session, dir: filepath.Join(d.dir, folderOf(session)),
		exists: exists, usage: r.usage, noted: r.usage.total(), loans: loans{},
	}, nil
}

// Peek returns the workspace of a copy that is held under token, whether or not it
// is in use. The copy can go at any moment.
func (d *Disk) Peek(session, token string) (workspace string, held bool) {
	c := &Copy{disk: d, dir: filepath.Join(d.dir, folderOf(session))}
	return c.Workspace(), token != "" && c.Holds(token)
}

// update changes a record's size. The caller holds the lock.
func (d *Disk) update(r *record, change func()) {
	d.total -= r.size()
	change()
	d.total += r.size()
	if d.total > d.maxBytes {
		signal(d.overfull)
	}
}

// resize is for a copy in use, whose files may have changed.
func (d *Disk) resize(session string, to usage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.copies[session]
	r.lastUsed = time.Now().UnixNano()
	d.update(r, func() { r.usage = to })
}

// remove discards a copy that is in use.
func (d *Disk) remove(session string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.discard(session); err != nil {
		return err
	}
	r := d.copies[session]
	r.removals++
	d.update(r, func() { r.usage, r.walked = usage{}, 0 })
	return nil
}

func (d *Disk) release(session string, last usage, exists bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.copies[session]
	d.update(r, func() { r.usage, r.walked = last, 0 })
	delete(d.open, session)
	if !exists {
		delete(d.copies, session)
		return
	}
	r.lastUsed = time.Now().UnixNano()
	d.stored.ReplaceOrInsert(lastUse{r.lastUsed, session})
}

// Has reports whether a session's copy is on the disk or in use.
func (d *Disk) Has(session string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.copies[session] != nil
}

// Stored lists the sessions whose copy is not in use, least recently used first.
func (d *Disk) Stored() (sessions []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stored.Ascend(func(use lastUse) bool {
		sessions = append(sessions, use.session)
		return true
	})
	return sessions
}

// Evict is Trim to the cap that the Disk was opened with.
func (d *Disk) Evict() error {
	_, err := d.Trim(d.maxBytes)
	return err
}

// Trim removes the least recently used copies that are not in use, until all copies fit in
// that many bytes. It returns by how much they are still over. EmptyTrash frees the room.
func (d *Disk) Trim(maxBytes int64) (excess int64, err error) {
	err = d.removeWhile(func(lastUse) bool { return d.total > maxBytes })
	return max(d.Size()-maxBytes, 0), err
}

// Expire removes the copies that were last used before a time.
func (d *Disk) Expire(before time.Time) error {
	return d.removeWhile(func(use lastUse) bool { return use.at < before.UnixNano() })
}

// removeWhile goes through the stored copies from the oldest, and past any that must be kept
// or cannot be removed. It calls unwanted with the lock held.
func (d *Disk) removeWhile(unwanted func(lastUse) bool) (failures error) {
	for last := (lastUse{at: math.MinInt64}); ; {
		next, found := d.nextUnwanted(last, unwanted)
		if !found {
			return failures
		}
		last = next
		switch keep, err := d.Keep(next.session); {
		case err != nil:
			return errors.Join(failures, err)
		case !keep:
			failures = errors.Join(failures, d.evict(next, unwanted))
		}
	}
}

func (d *Disk) nextUnwanted(after lastUse, unwanted func(lastUse) bool) (next lastUse, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	next = after
	d.stored.AscendGreaterOrEqual(after, func(use lastUse) bool {
		next = use
		return next == after
	})
	return next, next != after && unwanted(next)
}

// evict removes a stored copy, unless it has been used or has become wanted since it was chosen.
func (d *Disk) evict(use lastUse, unwanted func(lastUse) bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.stored.Has(use) || !unwanted(use) {
		return nil
	}
	if err := d.discard(use.session); err != nil {
		return err
	}
	d.total -= d.copies[use.session].size()
	delete(d.copies, use.session)
	d.stored.Delete(use)
	return nil
}
