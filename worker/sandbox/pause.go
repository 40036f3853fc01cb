package sandbox

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"
)

// family is a sandbox and its nests, which share their files and so are paused together.
type family struct {
	// gate holds a token during a pause, and while a process is being started.
	gate chan struct{}

	mu      sync.Mutex
	members []*Sandbox
}

func newFamily() *family { return &family{gate: make(chan struct{}, 1)} }

func (f *family) add(member *Sandbox) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members = append(f.members, member)
}

func (f *family) remove(member *Sandbox) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members = slices.DeleteFunc(f.members, func(s *Sandbox) bool { return s == member })
}

func (f *family) list() []*Sandbox {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.members)
}

// Pause stops the processes of the sandbox and of its nests, and holds up Run, until
// resume is called. A process that was stopped before stays so afterwards. Closing or
// killing a paused sandbox works as usual, and resume is still due.
//
// A process that the kernel does not stop within a few seconds is left running, with
// its children. So a pause makes files hold still, but does not prove that they did.
func (s *Sandbox) Pause(ctx context.Context) (resume func(), err error) {
	select {
	case s.family.gate <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	members := s.family.list()
	resume = sync.OnceFunc(func() {
		for _, member := range members {
			_, _ = member.call(request{Op: opResume}) // a sandbox that does not answer is killed
		}
		<-s.family.gate
	})
	for _, member := range members {
		if _, err := member.callUnlessEnding(ctx, opPause); err != nil {
			resume()
			return nil, err
		}
	}
	return resume, nil
}

// Writes lists the files that processes can change without moving their timestamps.
type Writes struct {
	// Inodes are those of the files that are open for writing, or mapped so that writes
	// reach the file. They may be on any file system.
	Inodes []uint64
	// Unsettled says that processes came and went too fast for all to be looked at.
	Unsettled bool
	// Hidden says that some process does not let its files be listed.
	Hidden bool
}

// Writes looks at the processes of the sandbox and of its nests.
func (s *Sandbox) Writes(ctx context.Context) (Writes, error) {
	var all Writes
	for _, member := range s.family.list() {
		answer, err := member.callUnlessEnding(ctx, opWrites)
		if err != nil {
			return Writes{}, err
		}
		all.Inodes = append(all.Inodes, answer.Writes.Inodes...)
		all.Unsettled = all.Unsettled || answer.Writes.Unsettled
		all.Hidden = all.Hidden || answer.Writes.Hidden
	}
	return all, nil
}

// callUnlessEnding is call for a request about all processes. If the sandbox is ending, it
// waits until they are gone, and returns an empty reply.
func (s *Sandbox) callUnlessEnding(ctx context.Context, op op) (reply, error) {
	answer, err := s.call(request{Op: op})
	if !answer.Ending && !errors.Is(err, ErrClosed) {
		return answer, err
	}
	select {
	case <-s.done:
		return reply{}, nil
	case <-time.After(s.policy.KillGrace + patience):
		return reply{}, errOutlastKill
	case <-ctx.Done():
		return reply{}, context.Cause(ctx)
	}
}

// callUnpaused is call for a request that must wait for the end of a pause.
func (s *Sandbox) callUnpaused(req request, files []*os.File) (reply, error) {
	select {
	case s.family.gate <- struct{}{}:
	case <-s.killed:
		return reply{}, ErrClosed
	}
	defer func() { <-s.family.gate }()
	return s.call(req, files...)
}
