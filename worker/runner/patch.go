package runner

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/sandbox"
	"github.com/drover/drover/worker/session"
)

// shadowDir lies in a child's home. It is a git directory of Drover's own, which holds the
// workspace as it was for each patch, and is checkpointed with it.
const shadowDir = ".drover/shadow"

//go:embed patch.sh
var patchScript string

// After these two, the next patch starts from the files as they are.
var (
	errPatchSize  = fmt.Errorf("it would be over %d MiB", schema.MaxBlobSize>>20)
	errNoBaseline = errors.New("the files before the task are not known")
)

// noBaseline is the script's word for errNoBaseline.
const noBaseline = "no baseline"

// markBaseline notes the files that a child begins with, unless that has been done.
func (r *Runner) markBaseline(ctx context.Context, settings schema.Settings) {
	if _, err := r.shadow(ctx, settings, 0); err != nil && ctx.Err() == nil {
		r.log.Warn().Err(err).Msg("the child's first patch will be missing")
	}
}

// patch stores what has changed since the last of those that were handed over.
func (r *Runner) patch(ctx context.Context, blobs store.Blobs, settings schema.Settings, handed int) *session.Patch {
	data, err := r.shadow(ctx, settings, handed+1)
	var patch session.Patch
	if err == nil && len(data) > 0 {
		patch.Blob = new(schema.Blob)
		*patch.Blob, err = blobs.Put(ctx, bytes.NewReader(data))
	}
	switch {
	case err == nil:
		return &patch
	case errors.Is(err, errPatchSize), errors.Is(err, errNoBaseline):
		return &session.Patch{Error: err.Error()}
	default:
		r.log.Warn().Err(err).Msg("cannot make a patch")
		return &session.Patch{Error: "it could not be made, and the changes will come with the next; the worker's log says why", Deferred: true}
	}
}

// shadow notes the workspace under a number, and returns the changes since the one before.
// It has a sandbox of its own, since the agent's may have ended.
func (r *Runner) shadow(ctx context.Context, settings schema.Settings, number int) ([]byte, error) {
	agent := r.host.Agents[settings.Agent]
	if settings.Workspace.Path != "" || agent.NoWorkspace {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, agent.Timeouts.Launch)
	defer cancel()
	policy, _ := r.host.policy(agent, settings.Workspace, r.files.Workspace()) // only a path can be refused
	policy.Home, policy.ReadOnly = r.files.Home(), true
	box, err := sandbox.Start(ctx, policy)
	if err != nil {
		return nil, err
	}
	defer box.Close()
	defer box.Kill()
	defer context.AfterFunc(ctx, box.Kill)()
	args := []string{box.Home() + "/" + shadowDir, strconv.Itoa(number)}
	for _, pattern := range settings.Workspace.Exclude {
		// Unlike git's patterns, these all start at the top.
		name, exception := strings.CutPrefix(strings.TrimSpace(pattern), "!")
		if pattern = path.Join("/", name); exception {
			pattern = "!" + pattern
		}
		args = append(args, pattern)
	}
	var patch []byte
	err = runGit(box, patchScript, args, func(stdout io.Reader) (err error) {
		if patch, err = io.ReadAll(io.LimitReader(stdout, schema.MaxBlobSize+1)); len(patch) > schema.MaxBlobSize {
			return errPatchSize
		}
		return err
	})
	if string(patch) == noBaseline {
		return nil, errNoBaseline
	}
	return patch, err
}
