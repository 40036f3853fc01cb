package runner

import (
	"context"
	"sync"

	"github.com/drover/drover/worker/sandbox"
	"github.com/drover/drover/worker/workspace"
)

// OpenSites has the sandboxes that run on a worker. It is keyed by site, since a transfer
// gives a site to another session.
type OpenSites struct {
	mu    sync.Mutex
	boxes map[*site]*sandbox.Sandbox
}

func (o *OpenSites) add(s *site, box *sandbox.Sandbox) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.boxes == nil {
		o.boxes = map[*site]*sandbox.Sandbox{}
	}
	o.boxes[s] = box
}

func (o *OpenSites) remove(s *site) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.boxes, s)
}

// Find returns a session's sandbox, or nil if it has none.
func (o *OpenSites) Find(session string) *sandbox.Sandbox {
	o.mu.Lock()
	defer o.mu.Unlock()
	for s, box := range o.boxes {
		if s.owner.Load().id == session {
			return box
		}
	}
	return nil
}

// sessionProcesses is workspace.Processes for whichever sandbox a session has at the time.
type sessionProcesses struct {
	sites   *OpenSites
	session string
}

func (h *Host) processesOf(session string) workspace.Processes {
	return sessionProcesses{h.Sites, session}
}

func (p sessionProcesses) Writes(ctx context.Context) (workspace.Writes, error) {
	box := p.sites.Find(p.session)
	if box == nil {
		return workspace.Writes{}, nil
	}
	found, err := box.Writes(ctx)
	writes := workspace.Writes{Inodes: map[uint64]bool{}, Unsettled: found.Unsettled, Hidden: found.Hidden}
	for _, inode := range found.Inodes {
		writes.Inodes[inode] = true
	}
	return writes, err
}

func (p sessionProcesses) Pause(ctx context.Context) (resume func(), err error) {
	box := p.sites.Find(p.session)
	if box == nil {
		return func() {}, nil
	}
	return box.Pause(ctx)
}
