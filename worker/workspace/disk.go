package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/schema"
)

// DefaultMaxCheckpointBytes is the usual limit on a session's saved files.
const DefaultMaxCheckpointBytes = 5 << 30

const trashPrefix = "~trash-"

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
	total  int64
}

// record is a copy that is in use, or on the disk, or both.
type record struct {
	usage    usage
	inUse    bool
	lastUsed time.Time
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
		dir:                dir, maxBytes: maxBytes, boot: boot, copies: map[string]*record{},
	}
	for _, item := range found {
		if strings.HasPrefix(item.Name(), trashPrefix) {
			_ = d.erase(item.Name()) // what one session left must not stop the worker
		} else if session, ok := sessionOf(item.Name()); ok && item.IsDir() {
			d.copies[session] = readRecord(filepath.Join(dir, item.Name(), usageName))
			d.total += d.copies[session].usage.total()
		}
	}
	return d, nil
}

func readRecord(path string) *record {
	r := &record{}
	if info, err := os.Stat(path); err == nil {
		text, _ := os.ReadFile(path)
		_, _ = fmt.Sscan(string(text), &r.usage.Saved, &r.usage.Other)
		r.lastUsed = info.ModTime()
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
		r.inUse, r.lastUsed = false, time.Now()
	} else {
		delete(d.copies, session)
	}
}

// Stored lists the sessions whose copy is not in use, least recently used first.
func (d *Disk) Stored() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var sessions []string
	for session, r := range d.copies {
		if !r.inUse {
			sessions = append(sessions, session)
		}
	}
	slices.SortFunc(sessions, func(a, b string) int { return d.copies[a].lastUsed.Compare(d.copies[b].lastUsed) })
	return sessions
}

// Evict removes the least recently used copies that are not in use, until all
// copies fit.
func (d *Disk) Evict() error {
	if d.fits() {
		return nil
	}
	var failures error
	for _, session := range d.Stored() {
		if d.fits() {
			break
		}
		trash, err := d.discardStored(session)
		failures = errors.Join(failures, err, d.erase(trash))
	}
	return failures
}

// Expire removes the copies that were last used before a time.
func (d *Disk) Expire(before time.Time) (failures error) {
	for _, session := range d.Stored() {
		d.mu.Lock()
		r := d.copies[session]
		expired := r != nil && r.lastUsed.Before(before)
		d.mu.Unlock()
		if expired {
			trash, err := d.discardStored(session)
			failures = errors.Join(failures, err, d.erase(trash))
		}
	}
	return failures
}

func (d *Disk) fits() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.total <= d.maxBytes
}

func (d *Disk) discardStored(session string) (trash string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.copies[session]
	if r == nil || r.inUse {
		return "", nil
	}
	if trash, err = d.discard(session); err == nil {
		d.total -= r.usage.total()
		delete(d.copies, session)
	}
	return trash, err
}

// discard moves a copy aside in one step, so that nobody finds half of it. It
// returns "" if there is none.
func (d *Disk) discard(session string) (trash string, err error) {
	trash = trashPrefix + rand.Text()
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
