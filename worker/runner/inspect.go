package runner

import (
	"context"
	"os"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/config"
	"github.com/drover/drover/worker/sandbox"
)

// Inspect lets look see a workspace as its agent does, but read-only, with an empty
// home and none of the session's processes. dir is the copy of a workspace that is
// not the user's own folder.
func (h *Host) Inspect(ctx context.Context, agent config.Agent, chosen schema.Workspace, dir string, look func(*sandbox.Sandbox) error) error {
	policy, failure := h.policy(agent, chosen, dir)
	if failure != nil {
		return failure
	}
	home, err := os.MkdirTemp("", "drover-home-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	policy.Home, policy.ReadOnly = home, true
	box, err := sandbox.Start(ctx, policy)
	if err != nil {
		h.Log.Warn().Err(err).Msg("cannot open a workspace for a query")
		return schema.Errorf(schema.CodeNotReady, "the workspace could not be opened; the worker's log says why")
	}
	defer box.Close()
	defer context.AfterFunc(ctx, box.Kill)()
	return look(box)
}
