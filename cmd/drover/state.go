package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// statePath is a place in the user's state folder, which no sandbox sees.
func statePath(names ...string) (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", exitf(exitRejected, "there is no folder for drover's state: set HOME or XDG_STATE_HOME")
		}
		base = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(base, "drover", filepath.Join(names...)), nil
}

var errLocked = errors.New("another process holds the lock")

// lockFile makes a private file, with its folders, and locks it until it is
// closed. The holder may move or remove it, but must not open it a second time.
// Children do not inherit this kind of lock, and it can be tested without taking it.
func lockFile(path string) (*os.File, error) {
	for {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		err = syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
		if err == nil && isStillAt(file, path) {
			return file, nil
		}
		file.Close()
		if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
			return nil, errLocked
		} else if err != nil {
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
	}
}

func isStillAt(file *os.File, path string) bool {
	opened, _ := file.Stat()
	named, err := os.Stat(path)
	return err == nil && os.SameFile(opened, named)
}

func isLocked(file *os.File) bool {
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	return syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) == nil && lock.Type != syscall.F_UNLCK
}
