// Package tools gathers the tools that an agent gets, Drover's own and the operator's, and serves
// them to it.
//
// The worker, not the agent, is the client of the operator's MCP servers. So it
// knows which of them is slow, every kind of agent has all its tools when it
// starts, and a remote server's token stays outside the sandbox.
package tools

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/config"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/harness/ostools"
	"github.com/drover/drover/worker/panics"
	"github.com/drover/drover/worker/sandbox"
)

// Box is the tools of one launch.
type Box struct {
	Toolsets []harness.Toolset

	upstreams []*upstream
	server    *server
	os        *ostools.Tools
}

// Open starts an agent's MCP servers side by side and returns once all have
// listed their tools. Meanwhile it tells awaiting which of them have not. A
// *schema.Error names the server that failed. Close is due whatever the outcome.
func (b *Box) Open(ctx context.Context, box *sandbox.Sandbox, agent config.Agent, session Session, awaiting func(servers []string), log zerolog.Logger) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var pending []string
	for _, server := range agent.MCP {
		pending, b.upstreams = append(pending, server.Name), append(b.upstreams, &upstream{MCPServer: server})
	}
	if len(pending) > 0 {
		awaiting(pending)
	}
	b.Toolsets = make([]harness.Toolset, len(b.upstreams))
	var starting sync.WaitGroup
	for i, server := range b.upstreams {
		starting.Go(func() {
			log := log.With().Str("mcp", server.Name).Logger()
			var tools []harness.Tool
			err := panics.Catch(func() (err error) {
				tools, err = server.connect(ctx, box, log)
				return err
			})
			if err != nil {
				log.Warn().Err(err).Msg("the MCP server did not start")
				fail(schema.Errorf(schema.CodeLaunchFailed, "MCP server %q did not start; the worker's log says why", server.Name))
				return
			}
			b.Toolsets[i] = harness.Toolset{Name: server.Name, Tools: tools}
			mu.Lock()
			defer mu.Unlock()
			pending = slices.DeleteFunc(pending, func(name string) bool { return name == server.Name })
			awaiting(pending)
		})
	}
	starting.Wait()
	if len(pending) > 0 {
		if cause := context.Cause(ctx); schema.CodeOf(cause) != "" {
			return cause
		}
		return schema.Errorf(schema.CodeLaunchFailed, "the launch timed out waiting for the MCP servers %q", pending)
	}
	if len(agent.Scripts) > 0 {
		b.Toolsets = append(b.Toolsets, scriptToolset(box, agent.Scripts))
	}
	if len(agent.Tools) > 0 {
		b.os = ostools.New(box)
		b.Toolsets = append(b.Toolsets, ownToolset(box, agent, session, b.os))
	}
	if len(b.Toolsets) == 0 {
		return nil
	}
	listener, err := box.Listen()
	if err != nil {
		return fmt.Errorf("listen for tool calls: %w", err)
	}
	b.server = serve(listener, b.Toolsets, log)
	return nil
}

// Close ends the calls under way. The sandbox ends the servers' processes.
func (b *Box) Close() {
	if b.server != nil {
		b.server.close()
	}
	if b.os != nil {
		b.os.Close()
	}
	for _, server := range b.upstreams {
		server.close()
	}
}
