package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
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

// TrashPrefix begins the names in a Disk's folder that the next start removes.
const TrashPrefix = "~trash-"

// Disk is all the copies of one worker. No other process may use its folder.
type Disk struct {
	// MaxCheckpointBytes bounds the files that one Save selects. Set it before
	// any copy is opened.
	MaxCheckpointBytes int64

	dir      string
	maxBytes int64
	boot     string

	mu     sync.Mutex
	copies map[string]*record
	// stored has those that are not in use.
	stored *btree.BTreeG[lastUse]
	total  int64
}

// record is a copy that is in use, or on the disk, or both.
type record struct {
	usage usage
	inUse bool
	// lastUsed is in Unix nanoseconds.
	lastUsed int64
}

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
	}
	for _, item := range found {
		if strings.HasPrefix(item.Name(), TrashPrefix) {
			_ = d.erase(item.Name()) // what one session left must not stop the worker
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
	if r.inUse {
		return nil, ErrInUse
	}
	r.inUse = true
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

func (d *Disk) resize(session string, to usage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.copies[session]
	d.total += to.total() - r.usage.total()
	r.usage = to
}

func (d *Disk) release(session string, last usage, exists bool) {
	d.resize(session, last)
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.copies[session]; exists {
		r.inUse, r.lastUsed = false, time.Now().UnixNano()
		d.stored.ReplaceOrInsert(lastUse{r.lastUsed, session})
	} else {
		delete(d.copies, session)
	}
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

// Evict removes the least recently used copies that are not in use, until all
// copies fit.
func (d *Disk) Evict() error {
	return d.removeWhile(func(lastUse) bool { return d.total > d.maxBytes })
}

// Expire removes the copies that were last used before a time.
func (d *Disk) Expire(before time.Time) error {
	return d.removeWhile(func(use lastUse) bool { return use.at < before.UnixNano() })
}

// removeWhile goes through the stored copies from the oldest, and past any that
// cannot be removed. It calls unwanted with the lock held.
func (d *Disk) removeWhile(unwanted func(lastUse) bool) (failures error) {
	for last := (lastUse{at: math.MinInt64}); ; {
		d.mu.Lock()
		next := last
		d.stored.AscendGreaterOrEqual(last, func(use lastUse) bool {
			next = use
			return next == last
		})
		if next == last || !unwanted(next) {
			d.mu.Unlock()
			return failures
		}
		trash, err := d.discard(next.session)
		if err == nil {
			d.total -= d.copies[next.session].usage.total()
			delete(d.copies, next.session)
			d.stored.Delete(next)
		}
		d.mu.Unlock()
		last, failures = next, errors.Join(failures, err, d.erase(trash))
	}
}

// discard moves a copy aside in one step, so that nobody finds half of it. It
// returns "" if there is none.
func (d *Disk) discard(session string) (trash string, err error) {
	trash = TrashPrefix + rand.Text()
	switch err := os.Rename(filepath.Join(d.dir, folderOf(session)), filepath.Join(d.dir, trash)); {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	}
	return trash, nil
}

func (d *Disk) erase(trash string) error {
	if trash == "" {
		return nil
	}
	top, err := openHostFolder(d.dir)
	if err == nil {
		buf := buffers.Get().(*buffer)
		err = top.remove(trash, "", buf, nil)
		buffers.Put(buf)
		top.close()
	}
	if err != nil {
		return fmt.Errorf("remove %s: %w", filepath.Join(d.dir, trash), err)
	}
	return nil
}
