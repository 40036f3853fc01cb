package tools

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/panics"
)

// maxConnections keeps one sandbox from using up the worker's descriptors.
const maxConnections = 64

// server is the MCP endpoint inside a sandbox, with a path for each toolset.
type server struct {
	http   *http.Server
	cancel context.CancelFunc
	served chan struct{}
}

// serve fills in each toolset's URL and Token.
func serve(listener net.Listener, toolsets []harness.Toolset, log zerolog.Logger) *server {
	open, cancel := context.WithCancel(context.Background())
	token, mux := rand.Text(), http.NewServeMux()
	for i, toolset := range toolsets {
		toolsets[i].URL, toolsets[i].Token = "http://"+listener.Addr().String()+"/"+toolset.Name, token
		endpoint := mcp.NewServer(identity, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
		for _, tool := range toolset.Tools {
			endpoint.AddTool(&mcp.Tool{Name: tool.Name, Description: tool.Description, InputSchema: tool.Parameters}, handler(open, tool, log))
		}
		mux.Handle("/"+toolset.Name, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return endpoint },
			&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true, PropagateRequestCancellation: true}))
	}
	s := &server{cancel: cancel, served: make(chan struct{}), http: &http.Server{
		ReadHeaderTimeout: time.Minute,
		// Without isolation, every user of the machine can reach the port.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
				http.Error(w, "the request lacks this sandbox's token", http.StatusForbidden)
				return
			}
			mux.ServeHTTP(w, r)
		}),
	}}
	go func() {
		defer close(s.served)
		_ = s.http.Serve(netutil.LimitListener(listener, maxConnections)) // it ends with the sandbox or with close
	}()
	return s
}

func handler(open context.Context, tool harness.Tool, log zerolog.Logger) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		arguments := request.Params.Arguments
		if len(arguments) == 0 {
			arguments = json.RawMessage("{}")
		}
		output, isError := "the tool met an internal error; the worker's log has it", true
		panics.Guard(func() { output, isError = tool.Call(ctx, arguments) }, func(err error) {
			log.Error().Err(err).Str("tool", tool.Name).Msg("a tool has a bug")
		})()
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: output}}, IsError: isError}, nil
	}
}

func (s *server) close() {
	s.cancel()
	_ = s.http.Close() // its listener may have ended with the sandbox
	<-s.served
}
