package workspace

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// loans remembers the files that were made readable for a moment, by inode.
// That moves a file's change time, which must not pass for an edit.
type loans map[uint64]loan

type loan struct{ before, after unix.Timespec }

// discount returns the status as it would be without the worker's own doing.
func (l loans) discount(found status) status {
	if last, ok := l[found.Inode]; ok && last.after == found.Changed {
		found.Changed = last.before
	}
	return found
}

// openFile opens a regular file without blocking, even one that its owner may
// not read.
func (l loans) openFile(dir folder, name string) (file, status, error) {
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat(dir.fd, name, flags, 0)
	var locked status
	if errors.Is(err, unix.EACCES) {
		if locked, err = dir.stat(name); err == nil {
			err = chmodAt(dir.fd, name, locked.Mode&permissions|ownerRead)
		}
		if err == nil {
			fd, err = unix.Openat(dir.fd, name, flags, 0)
		}
		if err == nil {
			takeBack(fd, locked.Mode&permissions, ownerRead)
		}
	}
	if errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EOPNOTSUPP) {
		err = unix.ENOENT // a socket has taken its place
	}
	if err != nil {
		return 0, status{}, err
	}
	found, err := statFD(fd)
	if err == nil && !found.isFile() {
		err = unix.ENOENT
	}
	if err != nil {
		closeFD(fd)
		return 0, status{}, err
	}
	if locked.Inode == found.Inode {
		l[found.Inode] = loan{before: l.discount(locked).Changed, after: found.Changed}
	}
	return file(fd), l.discount(found), nil
}

// file is an open regular file. An os.File would add system calls to each one.
type file int

func (f file) Read(p []byte) (int, error) {
	n, err := unix.Read(int(f), p)
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (f file) write(p []byte) error {
	for len(p) > 0 {
		n, err := unix.Write(int(f), p)
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

// fill reads until p is full or the file ends, and returns the part that it filled.
func (f file) fill(p []byte) ([]byte, error) {
	n, err := io.ReadFull(f, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return p[:n], err
}

func (f file) sum(buf *buffer) (uint32, error) {
	var sum uint32
	for {
		part, err := f.fill(buf[:])
		if sum = addToSum(sum, part); err != nil || len(part) < len(buf) {
			return sum, err
		}
	}
}

func (f file) close() { closeFD(int(f)) }
