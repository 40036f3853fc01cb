package workspace

import (
	"context"
	"os"

	"github.com/drover/drover/schema"
)

// Snapshots makes checkpoints of a workspace alone, which need not be a Copy's. Each
// builds on the last. One goroutine at a time uses it.
type Snapshots struct {
	// Layers are the last checkpoint.
	Layers []schema.Blob

	index *index
	loans loans
}

// Take checkpoints the files under root, within the disk's limit for a checkpoint.
func (s *Snapshots) Take(ctx context.Context, disk *Disk, store Store, root *os.Root, exclude []string) error {
	filter, err := newFilter(Selection{Workspace: true, Exclude: exclude})
	if err != nil {
		return err
	}
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	if s.index == nil {
		s.index, s.loans = newIndex(), loans{}
	}
	found := &scan{ctx: ctx, index: s.index, filter: filter, loans: s.loans, limit: disk.MaxCheckpointBytes}
	layers, _, err := found.save(folder{fd: int(dir.Fd()), alone: true}, store, s.Layers)
	if err == nil {
		s.Layers = layers
	}
	return err
}
