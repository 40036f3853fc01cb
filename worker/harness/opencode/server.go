package opencode

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/sandbox"
)

const (
	user           = "drover"
	maxRefusalSize = 2 << 10
)

// server is OpenCode's HTTP API. Whatever a request or a redirect names, it dials
// only that port of the sandbox.
type server struct {
	transport *http.Transport
	password  string
	port      uint16
}

func newServer(box *sandbox.Sandbox, password string) *server {
	s := &server{password: password}
	dial := func(context.Context, string, string) (net.Conn, error) { return box.Dial(s.port) }
	// A POST is not tried again if it meets a kept connection that is just being closed.
	s.transport = &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}
	return s
}

func (s *server) url() string { return fmt.Sprint("http://127.0.0.1:", s.port) }

func sessionPath(id, rest string) string { return "/session/" + url.PathEscape(id) + rest }

// refusal is an answer that is not a success.
type refusal struct {
	status int
	body   string
}

func (r refusal) Error() string { return fmt.Sprintf("HTTP %d: %s", r.status, r.body) }

func refused(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

// request returns the body of a success, which the caller closes.
func (s *server) request(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var data bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&data).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url()+path, &data)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(user, s.password)
	request.Header.Set("Content-Type", "application/json")
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalSize)) // the status is the error
		return nil, refusal{response.StatusCode, string(bytes.ToValidUTF8(text, nil))}
	}
	return response.Body, nil
}

func (s *server) call(ctx context.Context, method, path string, body, result any) error {
	answer, err := s.request(ctx, method, path, body)
	if err == nil {
		defer answer.Close()
		if result != nil {
			err = json.NewDecoder(io.LimitReader(answer, harness.MaxLineSize)).Decode(result)
		}
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	return nil
}

func (s *server) post(ctx context.Context, path string, body, result any) error {
	return s.call(ctx, http.MethodPost, path, body, result)
}
