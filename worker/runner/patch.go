package runner

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/sandbox"
	"github.com/drover/drover/worker/session"
)

// shadowDir lies in a child's home. It is a git directory of Drover's own, which holds the
// workspace as it was for each patch, and is checkpointed with it.
const shadowDir = ".drover/shadow"

//go:embed patch.sh
var patchScript string

var errPatchSize = fmt.Errorf("it would be over %d MiB", schema.MaxBlobSize>>20)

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
	case errors.Is(err, errPatchSize):
		return &session.Patch{Error: err.Error()}
	default:
		r.log.Warn().Err(err).Msg("cannot make a patch")
		return &session.Patch{Error: "it could not be made; the worker's log says why"}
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
	git, err := box.Run(sandbox.Command{Args: []string{"sh", "-c", patchScript, "patch", box.Home() + "/" + shadowDir, strconv.Itoa(number)}})
	if err != nil {
		return nil, err
	}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		harness.LogErrors(git.Stderr, r.log)
	}()
	defer func() {
		git.Close()
		<-logged
	}()
	patch, err := io.ReadAll(io.LimitReader(git.Stdout, schema.MaxBlobSize+1))
	if len(patch) > schema.MaxBlobSize {
		return nil, errPatchSize
	}
	if code := git.ExitCode(); err == nil && code != 0 {
		<-logged
		err = fmt.Errorf("git exited with status %d", code)
	}
	return patch, err
}
