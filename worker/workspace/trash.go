package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// TrashPrefix begins the names in a Disk's folder that the next start removes.
const TrashPrefix = "~trash-"

// eraseRetry is the pause before trash that could not be erased is tried again.
const eraseRetry = time.Minute

// trash is a copy that was moved aside, and is still to be erased.
type trash struct {
	name  string
	bytes int64
	// retryAt is set once erasing it has failed.
	retryAt time.Time
}

// discard moves a copy aside in one step, so that nobody finds half of it. The caller holds the lock.
func (d *Disk) discard(session string) error {
	name := TrashPrefix + rand.Text()
	switch err := os.Rename(filepath.Join(d.dir, folderOf(session)), filepath.Join(d.dir, name)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	d.trash = append(d.trash, trash{name: name, bytes: d.copies[session].size()})
	signal(d.discarded)
	return nil
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Discarded has a value when there is something new for EmptyTrash.
func (d *Disk) Discarded() <-chan struct{} { return d.discarded }

// TrashSize is how many bytes EmptyTrash is about to free.
func (d *Disk) TrashSize() (bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, item := range d.trash {
		if item.retryAt.IsZero() {
			bytes += item.bytes
		}
	}
	return bytes
}

// EmptyTrash erases the copies that were removed or evicted, and those that an earlier run left
// half erased. That can take seconds for each, so nothing that a session waits for should call it.
func (d *Disk) EmptyTrash() error { return d.eraseWhile(func() bool { return true }) }

func (d *Disk) eraseWhile(needed func() bool) (failures error) {
	for needed() {
		erased, err := d.eraseNext()
		failures = errors.Join(failures, err)
		if !erased && err == nil {
			break
		}
	}
	return failures
}

func (d *Disk) eraseNext() (erased bool, err error) {
	d.erasing.Lock()
	defer d.erasing.Unlock()
	d.mu.Lock()
	// Only the holder of erasing takes from the list, so the index stays valid.
	i := slices.IndexFunc(d.trash, func(item trash) bool { return time.Now().After(item.retryAt) })
	if i < 0 {
		d.mu.Unlock()
		return false, nil
	}
	name := d.trash[i].name
	d.mu.Unlock()

	err = d.erase(name)

	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		d.trash[i].retryAt = time.Now().Add(eraseRetry)
		return false, fmt.Errorf("remove %s: %w", filepath.Join(d.dir, name), err)
	}
	d.trash = slices.Delete(d.trash, i, i+1)
	return true, nil
}

func (d *Disk) erase(name string) error {
	top, err := openHostFolder(d.dir)
	if err != nil {
		return err
	}
	defer top.close()
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	return top.remove(name, "", buf, nil)
}

// makeRoom comes before a new copy is written. It waits for trash only while that keeps the disk
// over its cap or short of room, since copies could otherwise be made faster than they are erased.
// What fails here is tried again, and reported, by the next Trim and EmptyTrash.
func (d *Disk) makeRoom() {
	_, _ = d.Trim(d.maxBytes)
	_ = d.eraseWhile(func() bool {
		waiting := d.TrashSize()
		if waiting == 0 {
			return false
		}
		var disk unix.Statfs_t
		tight := unix.Statfs(d.dir, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < 2*uint64(waiting)
		return tight || d.Size()+waiting > d.maxBytes
	})
}
