package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"

	"github.com/drover/drover/worker/config"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/proxy"
	"github.com/drover/drover/worker/sandbox"
)

var identity = &mcp.Implementation{Name: "drover", Version: "1"}

// upstream is the worker's connection to one MCP server.
type upstream struct {
	config.MCPServer
	process *sandbox.Process
	logging sync.WaitGroup
	remote  *http.Transport

	mu sync.Mutex
	// session is nil from the loss of a remote one until the next call.
	session *mcp.ClientSession
}

func (u *upstream) connect(ctx context.Context, box *sandbox.Sandbox, log zerolog.Logger) (tools []harness.Tool, err error) {
	var transport mcp.Transport
	if u.URL != "" {
		u.remote = http.DefaultTransport.(*http.Transport).Clone()
		transport = u.overHTTP()
	} else {
		if u.process, err = box.Run(sandbox.Command{Args: u.Command, Env: u.Env}); err != nil {
			return nil, err
		}
		u.logging.Go(func() { harness.LogErrors(u.process.Stderr, log) })
		transport = &mcp.IOTransport{Reader: u.process.Stdout, Writer: u.process.Stdin, MaxLineLength: harness.MaxLineSize}
	}
	if u.session, err = mcp.NewClient(identity, nil).Connect(ctx, transport, nil); err != nil {
		return nil, err
	}
	for tool, err := range u.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		parameters, _ := json.Marshal(tool.InputSchema) // it was decoded from JSON
		if !harness.DescribesObject(parameters) {
			return nil, fmt.Errorf("the input of tool %q is not an object", tool.Name)
		}
		tools = append(tools, harness.Tool{
			Name: tool.Name, Description: tool.Description, Parameters: parameters,
			Call: func(ctx context.Context, arguments json.RawMessage) (string, bool) {
				return u.call(ctx, tool.Name, arguments)
			},
		})
	}
	return tools, nil
}

func (u *upstream) overHTTP() mcp.Transport {
	// A redirect could lead the token to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &mcp.StreamableClientTransport{Endpoint: u.URL, HTTPClient: &http.Client{Transport: u, CheckRedirect: stay}, DisableStandaloneSSE: true}
}

// RoundTrip adds the token, which is read anew each time.
func (u *upstream) RoundTrip(request *http.Request) (*http.Response, error) {
	if u.Secret != nil {
		token, err := u.Secret()
		if err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := proxy.Discreet{Transport: u.remote}.RoundTrip(request)
	if unread, isCall := request.Context().Value(unreadKey{}).(*atomic.Bool); isCall && err == nil &&
		request.Method == http.MethodPost && request.Header.Get("Mcp-Session-Id") != "" && response.StatusCode == http.StatusNotFound {
		unread.Store(true)
	}
	return response, err
}

// unreadKey holds, in a call's context, whether the server has refused that very call for a
// session that it does not know. The library's error for this also reaches calls that have run.
type unreadKey struct{}

// attempt makes a call once. The library gives a session up for good at most HTTP errors, as
// after a server's restart or with a token that has expired, so the next call begins another.
func (u *upstream) attempt(ctx context.Context, call *mcp.CallToolParams) (_ *mcp.CallToolResult, refusedUnread bool, err error) {
	u.mu.Lock()
	if u.session == nil {
		u.session, err = mcp.NewClient(identity, nil).Connect(ctx, u.overHTTP(), nil)
	}
	session := u.session
	u.mu.Unlock()
	if err != nil {
		return nil, false, err
	}
	var unread atomic.Bool
	result, err := session.CallTool(context.WithValue(ctx, unreadKey{}, &unread), call)
	_, answered := errors.AsType[*jsonrpc.Error](err)
	if unread.Load() || err != nil && !answered && ctx.Err() == nil && u.remote != nil {
		u.mu.Lock()
		if u.session == session {
			u.session = nil
		}
		u.mu.Unlock()
		_ = session.Close() // it has failed already
	}
	return result, unread.Load(), err
}

func (u *upstream) call(ctx context.Context, name string, arguments json.RawMessage) (string, bool) {
	call := &mcp.CallToolParams{Name: name, Arguments: arguments}
	result, refusedUnread, err := u.attempt(ctx, call)
	if refusedUnread {
		result, _, err = u.attempt(ctx, call)
	}
	if err != nil {
		return fmt.Sprintf("MCP server %q gave no result: %v", u.Name, err), true
	}
	var parts []string
	for _, content := range result.Content {
		switch content := content.(type) {
		case *mcp.TextContent:
			parts = append(parts, content.Text)
		case *mcp.ResourceLink:
			parts = append(parts, content.URI)
		case *mcp.EmbeddedResource:
			if content.Resource != nil {
				parts = append(parts, content.Resource.URI+"\n"+content.Resource.Text)
			}
		default:
			parts = append(parts, "[content that is not text was left out]")
		}
	}
	if len(parts) == 0 && result.StructuredContent != nil {
		data, _ := json.Marshal(result.StructuredContent) // it was decoded from JSON
		parts = append(parts, string(data))
	}
	return strings.Join(parts, "\n"), result.IsError
}

func (u *upstream) close() {
	if u.process != nil {
		u.process.Close()
		u.logging.Wait()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.session != nil {
		_ = u.session.Close() // nothing more is wanted of it
	}
	if u.remote != nil {
		u.remote.CloseIdleConnections()
	}
}
