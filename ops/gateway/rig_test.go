package gateway

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	admin  = "token-that-may-do-all"
	reader = "token-that-only-reads"
	alice  = "token-for-one-prefix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %.2000v, want %.2000v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// rig is a gateway to a fleet, and a caller with a token.
type rig struct {
	*testenv.Fleet
	t         *testing.T
	gateway   *Gateway
	stop      func()
	url       string
	tokenFile string
	http      *http.Client
	token     string
}

// newRig starts no worker.
func newRig(t *testing.T, changes ...func(*Gateway)) rig {
	t.Helper()
	t.Parallel()
	return newSerialRig(t, changes...)
}

// newSerialRig is newRig for a test that needs the process to itself.
func newSerialRig(t *testing.T, changes ...func(*Gateway)) rig {
	t.Helper()
	r := rig{Fleet: testenv.NewFleet(t), t: t, token: admin, tokenFile: filepath.Join(t.TempDir(), "tokens")}
	r.http = &http.Client{Transport: &http.Transport{}}
	r.writeTokens(reader + " read\n" + alice + " write alice-\n")
	return r.another(changes...)
}

func (r rig) withWorker() rig {
	r.StartWorker(worker.Options{})
	return r
}

// another starts a second gateway with the same tokens.
func (r rig) another(changes ...func(*Gateway)) rig {
	tokens, err := NewTokens(admin, r.tokenFile)
	check(r.t, err)
	r.gateway = New(r.Client, Options{Tokens: tokens, Hosts: []string{"drover.test"}, Origins: []string{"https://app.test"}})
	for _, change := range changes {
		change(r.gateway)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(r.t, err)
	r.url = "http://" + listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- r.gateway.Serve(ctx, listener) }()
	r.stop = sync.OnceFunc(func() {
		r.http.CloseIdleConnections()
		cancel()
		check(r.t, <-served)
	})
	r.t.Cleanup(r.stop)
	return r
}

func quickHeartbeat(g *Gateway) { g.pace.heartbeat = 20 * time.Millisecond }

func (r rig) writeTokens(lines string) {
	check(r.t, os.WriteFile(r.tokenFile+".new", []byte(lines), 0o600))
	check(r.t, os.Rename(r.tokenFile+".new", r.tokenFile))
}

func (r rig) as(token string) rig {
	r.token = token
	return r
}

// request takes a path that lies under /v1/sessions/ unless it begins with a slash.
func (r rig) request(method, path, body string, headers ...string) *http.Request {
	if !strings.HasPrefix(path, "/") {
		path = "/v1/sessions/" + path
	}
	request, err := http.NewRequestWithContext(testenv.Context(r.t), method, r.url+path, strings.NewReader(body))
	check(r.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	return request
}

func (r rig) open(request *http.Request) *http.Response {
	r.t.Helper()
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	response, err := r.http.Do(request)
	check(r.t, err)
	r.t.Cleanup(func() { response.Body.Close() })
	return response
}

type reply struct {
	*http.Response
	t    *testing.T
	text string
}

func (r rig) send(request *http.Request) reply {
	r.t.Helper()
	response := r.open(request)
	body, err := io.ReadAll(response.Body)
	check(r.t, err)
	check(r.t, conforms(response, body))
	return reply{response, r.t, string(body)}
}

func (r rig) get(path string, headers ...string) reply {
	r.t.Helper()
	return r.send(r.request(http.MethodGet, path, "", headers...))
}

func (r rig) post(path, body string) reply {
	r.t.Helper()
	return r.send(r.request(http.MethodPost, path, body))
}

// is checks the status, and that the body has each text.
func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	for _, text := range append(texts, "") {
		if r.StatusCode != status || !strings.Contains(r.text, text) {
			r.t.Fatalf("%s: want %d with %q, got %d %.1000s", r.Request.URL.RequestURI(), status, text, r.StatusCode, r.text)
		}
	}
	return r
}

func (r reply) never(text string) reply {
	r.t.Helper()
	if strings.Contains(r.text, text) {
		r.t.Fatalf("%s: %q is in %.1000s", r.Request.URL.RequestURI(), text, r.text)
	}
	return r
}

func as[T any](r reply) (value T) {
	r.t.Helper()
	check(r.t, json.Unmarshal([]byte(r.text), &value))
	return value
}

// stream reads server-sent events.
type stream struct {
	t     *testing.T
	lines *bufio.Reader
}

func (r rig) stream(path string, headers ...string) stream {
	r.t.Helper()
	response := r.open(r.request(http.MethodGet, path, "", headers...))
	equal(r.t, response.StatusCode, 200)
	check(r.t, conforms(response, nil))
	s := stream{r.t, bufio.NewReader(response.Body)}
	first, err := s.frame()
	check(r.t, err)
	equal(r.t, first, ": heartbeat\nretry: 1000\n")
	return s
}

func (s stream) frame() (frame string, err error) {
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil || line == "\n" {
			return frame, err
		}
		frame += line
	}
}

// next skips comments. A delta comes as an event with no seq, and its text.
func (s stream) next() (event schema.Event, err error) {
	for {
		frame, err := s.frame()
		if err != nil {
			return event, err
		}
		if id, data, found := strings.Cut(frame, "data: "); found {
			var delta schema.Delta
			check(s.t, json.Unmarshal([]byte(data), &event))
			if event.Type == schema.EventDelta {
				check(s.t, json.Unmarshal([]byte(data), &delta))
				event.Text = delta.Delta
				equal(s.t, id, "")
			} else {
				equal(s.t, id, fmt.Sprintf("id: %d\n", event.Seq))
			}
			return event, nil
		}
	}
}

// until reads events that must follow on after a seq, up to one of a type.
func (s stream) until(after uint64, last schema.EventType) schema.Event {
	s.t.Helper()
	for {
		event, err := s.next()
		check(s.t, err)
		if event.Seq != 0 {
			after++
			equal(s.t, event.Seq, after)
		}
		if event.Type == last {
			return event
		}
	}
}

// ends waits for the stream's end, whose comment must have the text.
func (s stream) ends(text string) {
	s.t.Helper()
	rest, err := io.ReadAll(s.lines)
	if check(s.t, err); !strings.Contains(string(rest), text) {
		s.t.Fatalf("%q is not in %.1000s", text, rest)
	}
}
