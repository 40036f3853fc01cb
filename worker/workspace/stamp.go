package workspace

import (
	"context"
	"hash/crc32"
	"time"

	"golang.org/x/sys/unix"
)

// stamp is what stat says of a file. Any edit changes it, except one that
// falls in the same tick of the file system's clock as the edit before.
type stamp struct {
	Mode     uint32
	Inode    uint64
	Size     int64
	Modified unix.Timespec
	Changed  unix.Timespec
}

// status is a stamp, and the disk space that the file takes.
type status struct {
	stamp
	space int64
}

func statusOf(stat *unix.Stat_t) status {
	found := status{stamp{Mode: modeOf(stat), Modified: stat.Mtim}, stat.Blocks * 512}
	// A folder is only its mode and time: its content has stamps of its own.
	if !found.isFolder() {
		found.Inode, found.Size, found.Changed = stat.Ino, stat.Size, stat.Ctim
	}
	return found
}

func (s stamp) isFolder() bool { return s.Mode&unix.S_IFMT == unix.S_IFDIR }
func (s stamp) isFile() bool   { return s.Mode&unix.S_IFMT == unix.S_IFREG }
func (s stamp) isLink() bool   { return s.Mode&unix.S_IFMT == unix.S_IFLNK }

// weight is about what the file adds to a layer before compression.
func (s stamp) weight() int64 { return s.Size + 512 }

const (
	// fineTick is well over the 10 ms of the slowest kernel clock.
	fineTick = 25 * time.Millisecond
	// coarseTick is for file systems that keep whole seconds.
	coarseTick = 2 * time.Second
	// rereadLimit is how much content is cheaper to read again than to wait for.
	rereadLimit = 1 << 20
)

// unsettledFor says for how long after now an edit could leave the stamp as it is.
func (s stamp) unsettledFor(now time.Time) time.Duration {
	tick := fineTick
	if s.Changed.Nsec == 0 {
		tick = coarseTick
	}
	age := now.Sub(time.Unix(s.Changed.Unix()))
	if s.isFolder() || age.Abs() >= tick {
		return 0
	}
	return tick - age
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func addToSum(sum uint32, content []byte) uint32 { return crc32.Update(sum, castagnoli, content) }
