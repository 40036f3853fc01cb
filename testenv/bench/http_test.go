package bench

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
)

func BenchmarkHTTP(b *testing.B) {
	f := newFleet(b, startBrokers(b, 1)...)
	f.startWorker("worker", echoConfig())
	ours, theirs := alternate(500, timed(gatewayTurns(f)), timed(peerTurns(b)), f)
	record(b, row{"HTTP POST to first delta on SSE", "sandbox-agent", seconds, ours, theirs, 1})
}

// gatewayTurns opens a session's events, and returns what times a turn's first delta.
func gatewayTurns(f *fleet) func() time.Duration {
	b := f.b
	session := testenv.StartGatewayProcessOf(b, droverBinary, f.bus).URL + "/v1/sessions/s"
	f.timeTurn("s", begin("echo", "hello"), "hello")
	frames := follow(b, session+"/events")
	return func() time.Duration {
		word := unique()
		start := time.Now()
		post(b, session+"/message", fmt.Sprintf(`{"id":%q,"text":%[1]q}`, word), http.StatusAccepted)
		var first time.Time
		for {
			frame, at := nextFrame[struct {
				Type              schema.EventType
				Turn, Delta, Text string
			}](b, frames)
			switch {
			case frame.Turn != word:
			// If the finished item overtakes its delta, that is when a reader has the text.
			case first.IsZero() && (frame.Delta == word || frame.Type == schema.EventItemDone):
				first = at
			case frame.Type == schema.EventResponseCompleted && frame.Text == word && !first.IsZero():
				return first.Sub(start)
			case frame.Type.IsEnding():
				b.Fatalf("%s ended in %+v", word, frame)
			}
		}
	}
}

// peerTurns is gatewayTurns for sandbox-agent, which passes ACP through.
func peerTurns(b *testing.B) func() time.Duration {
	server := startPeer(b) + "/v1/acp/s"
	id := 0
	call := func(url, method, params string) string {
		id++
		return post(b, url, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params), http.StatusOK)
	}
	call(server+"?agent=pi", "initialize", `{"protocolVersion":1,"clientCapabilities":{}}`)
	call(server, "session/new", `{"cwd":"/","mcpServers":[]}`)
	frames := follow(b, server)
	return func() time.Duration {
		word := unique()
		start := time.Now()
		if reply := call(server, "session/prompt", fmt.Sprintf(`{"sessionId":"echo","prompt":[{"type":"text","text":%q}]}`, word)); !strings.Contains(reply, "end_turn") {
			b.Fatalf("%s ended in %s", word, reply)
		}
		for {
			frame, at := nextFrame[struct {
				Params struct {
					Update struct{ Content struct{ Text string } }
				}
			}](b, frames)
			if frame.Params.Update.Content.Text == word {
				return at.Sub(start)
			}
		}
	}
}

// startPeer runs sandbox-agent, and returns its URL. It knows agents by name only, so
// the echo agent stands on its PATH as Pi's adapter.
func startPeer(b *testing.B) string {
	found, _ := filepath.Glob(filepath.Join(builtDir, "peer/node_modules/@sandbox-agent/cli-linux-*/bin/sandbox-agent"))
	if len(found) != 1 {
		b.Fatal("sandbox-agent is not installed: run `make bench`")
	}
	home, address := b.TempDir(), testenv.FreeAddress(b)
	check(b, os.Symlink(echoAgent, filepath.Join(home, "pi-acp")))
	host, port, _ := net.SplitHostPort(address)
	peer := exec.CommandContext(b.Context(), found[0], "server", "--host", host, "--port", port, "--token", testenv.GatewayToken, "--no-telemetry")
	peer.Dir, peer.Env = home, []string{"HOME=" + home, "PATH=" + home, "SANDBOX_AGENT_REQUIRE_PREINSTALL=1"}
	check(b, peer.Start())
	b.Cleanup(func() { _ = peer.Wait() }) // the context has killed it
	testenv.Eventually(b, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})
	return "http://" + address
}

func request(b *testing.B, method, url, accept, body string) *http.Response {
	r, err := http.NewRequestWithContext(b.Context(), method, url, strings.NewReader(body))
	check(b, err)
	r.Header = http.Header{"Authorization": {"Bearer " + testenv.GatewayToken}, "Content-Type": {"application/json"}, "Accept": {accept}}
	response, err := http.DefaultClient.Do(r)
	check(b, err)
	return response
}

func post(b *testing.B, url, body string, want int) string {
	response := request(b, http.MethodPost, url, "application/json", body)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if check(b, err); response.StatusCode != want {
		b.Fatalf("POST %s: %s: %s", url, response.Status, reply)
	}
	return string(reply)
}

// follow reads the data of server-sent events until the benchmark ends.
func follow(b *testing.B, url string) <-chan arrival[string] {
	response := request(b, http.MethodGet, url, "text/event-stream", "")
	if response.StatusCode != http.StatusOK {
		b.Fatalf("GET %s: %s", url, response.Status)
	}
	frames := make(chan arrival[string], 64)
	go func() {
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if data, found := strings.CutPrefix(lines.Text(), "data:"); found {
				frames <- arrival[string]{data, time.Now()}
			}
		}
	}()
	return frames
}

func nextFrame[T any](b *testing.B, frames <-chan arrival[string]) (frame T, at time.Time) {
	next, err := await(frames, "a server-sent event")
	check(b, err)
	check(b, json.Unmarshal([]byte(next.value), &frame))
	return frame, next.at
}
