package acp

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/sandbox"
)

// checkTrust refuses a workspace whose code the agent cannot be kept from running.
func (p *profile) checkTrust(ctx context.Context, launch harness.Launch) error {
	if launch.TrustWorkspace || p.TrustCheck == "" {
		return nil
	}
	found, err := look(ctx, launch.Sandbox, p.TrustCheck)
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
		found, err := look(ctx, launch.Sandbox, `for name; do if [ -e "$name" ]; then echo "$name"; fi; done`, p.WorkspaceConfig...)
		if f.Trusted = err == nil && found == ""; f.Trusted || err != nil {
			return err
		}
		if f.ToolCommands, err = writeToolCommands(launch); err != nil {
			return err
		}
	}
	notes, err := look(ctx, launch.Sandbox, `if [ -f AGENTS.md ] && [ -r AGENTS.md ] && [ ! -h AGENTS.md ]; then head -c 65536 AGENTS.md; fi`)
	f.Instructions += "\n\n" + strings.ToValidUTF8(notes, "")
	return err
}

// look runs a script in the workspace, which only the sandbox can see.
func look(ctx context.Context, box *sandbox.Sandbox, script string, args ...string) (string, error) {
	process, err := box.Run(sandbox.Command{Args: append([]string{"/bin/sh", "-c", script, "sh"}, args...)})
	if err != nil {
		return "", err
	}
	defer process.Close()
	defer context.AfterFunc(ctx, func() { _ = process.Stdout.SetDeadline(time.Now()) })()
	output, err := io.ReadAll(process.Stdout)
	if err == nil && process.ExitCode() != 0 {
		err = fmt.Errorf("look at the workspace: exit status %d", process.ExitCode())
	}
	return string(output), err
}
