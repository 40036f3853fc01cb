package proxy

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestARequestNamesItsModelOnlyIfNoServerCouldReadAnother(t *testing.T) {
	for _, c := range []struct{ path, body, want string }{
		{"/v1/messages", `{"messages":[{"model":"inner"}],"model":"small"}`, "small"},
		{"/v1beta/models/small:streamGenerateContent", `{"model":"other"}`, "small"},
		{"/responses", `{"model":"large","model":"small"}`, ""},
		{"/responses", `{"model":"large","Model":"small"}`, ""},
		{"/responses", `{"model":["small"]}`, ""},
		{"/responses", `{"model":"small"} and more`, ""},
	} {
		if got := readRequest(httptest.NewRequest(http.MethodPost, c.path, nil), []byte(c.body)).Model; got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.path, c.body, got, c.want)
		}
	}
}

func TestACompressedRequestIsReadAndSentOnPlain(t *testing.T) {
	const plain = `{"model":"m"}`
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(writer, plain)
	writer.Close()
	request := httptest.NewRequest(http.MethodPost, "/", &zipped)
	request.Header.Set("Content-Encoding", "gzip")
	body := heldBody{total: &atomic.Int64{}}
	err := body.hold(request)
	sent, _ := io.ReadAll(request.Body)
	if err != nil || string(sent) != plain || request.ContentLength != int64(len(plain)) || len(request.Header) > 0 {
		t.Fatalf("sent %q with %v: %v", sent, request.Header, err)
	}
}

func TestTheRequestsInMemoryAreBounded(t *testing.T) {
	var total atomic.Int64
	huge := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("x"))
	huge.ContentLength = maxRequestSize + 1
	if err := (&heldBody{total: &total}).hold(huge); !errors.Is(err, errRequestTooLarge) {
		t.Errorf("one that is too large: %v", err)
	}

	total.Store(maxHeldBytes)
	body := heldBody{total: &total}
	if err := body.hold(httptest.NewRequest(http.MethodPost, "/", strings.NewReader("x"))); !errors.Is(err, errTooMuchHeld) {
		t.Errorf("one too many: %v", err)
	}
	if body.release(); total.Load() != maxHeldBytes {
		t.Errorf("%d bytes are held after it", total.Load())
	}
}
