package main

import (
	"errors"
	"fmt"
	"regexp"
	"syscall"

	"github.com/drover/drover/schema"
)

// The exit statuses, besides 0.
const (
	exitFailed      = 1
	exitRejected    = 2
	exitUnreachable = 3
	exitTimeout     = 124
	exitCancelled   = 130
)

// exitError is an error with its exit status. The outermost one counts.
type exitError struct {
	status int
	error
}

func (e exitError) Unwrap() error { return e.error }

// errSaid stands for a failure that needs no further line.
var errSaid = errors.New("already reported")

func exitf(status int, format string, args ...any) error {
	return exitError{status, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	switch schema.CodeOf(err) {
	case "":
		return exitFailed
	case schema.CodeNotReady:
		return exitUnreachable
	default:
		return exitRejected
	}
}

var userInURL = regexp.MustCompile(`://\S*@`)

// report prints an error as one line, and returns the exit status.
func report(out *console, err error) int {
	if err == nil || errors.Is(err, errNoReader) {
		return 0
	}
	if !errors.Is(err, errSaid) {
		out.note("%s", userInURL.ReplaceAllString(flatten(err.Error()), "://***@"))
	}
	return statusOf(err)
}

// errNoReader says that standard output is a pipe whose reader has had enough.
var errNoReader = fmt.Errorf("standard output was closed: %w", syscall.EPIPE)
