package acp

import (
	"context"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

// checkTrust refuses a workspace whose code the agent cannot be kept from running.
func (p *profile) checkTrust(ctx context.Context, launch harness.Launch) error {
	if launch.TrustWorkspace || p.TrustCheck == "" {
		return nil
	}
	found, err := harness.RunScript(ctx, launch.Sandbox, p.TrustCheck)
	if err != nil || found == "" {
		return err
	}
	return schema.Errorf(schema.CodeLaunchFailed, "%s cannot be kept from running the workspace's hooks or plugins (%s): remove them, or set trust_workspace",
		p.Title, strings.Join(strings.Fields(found), ", "))
}

// weighDistrust makes up for an agent that reads no AGENTS.md and connects no MCP
// server in a folder that it distrusts.
func (p *profile) weighDistrust(ctx context.Context, launch harness.Launch, f *facts) error {
	if len(launch.Toolsets) > 0 {
		found, err := harness.RunScript(ctx, launch.Sandbox, `for name; do if [ -e "$name" ]; then echo "$name"; fi; done`, p.WorkspaceConfig...)
		if f.Trusted = err == nil && found == ""; f.Trusted || err != nil {
			return err
		}
		if f.ToolCommands, err = writeToolCommands(launch); err != nil {
			return err
		}
	}
	notes, err := harness.RunScript(ctx, launch.Sandbox, `if [ -f AGENTS.md ] && [ -r AGENTS.md ] && [ ! -h AGENTS.md ]; then head -c 65536 AGENTS.md; fi`)
	f.Instructions += "\n\n" + strings.ToValidUTF8(notes, "")
	return err
}
