package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

const maxErrorBody = 64 << 10

// Servers agree on no code or status for these, so their words must do.
var (
	roleWords  = regexp.MustCompile(`(?i)system message must be|roles must alternate|unexpected role 'system'`)
	imageWords = regexp.MustCompile(`(?i)image|multi-?modal|\bvision`)
)

// failure is why a model call gave no answer.
type failure struct {
	*schema.Error
	retryAfter time.Duration
}

// newFailure takes the status 0 for a server that did not give one.
func newFailure(status int, text string) *failure {
	err := harness.ProviderError(status, strings.ToValidUTF8(text, "\uFFFD"))
	if err.Code == schema.CodeProviderError && harness.SaysOverflow(text) {
		err.Code, err.Retryable = schema.CodeContextExceeded, false
	}
	return &failure{Error: err}
}

// requestFailure reads the response to a failed request, if there was one.
func requestFailure(response *http.Response) *failure {
	if response == nil {
		return newFailure(0, "the provider did not answer")
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status is enough
	text, _ := describe(body)
	f := newFailure(response.StatusCode, fmt.Sprintf("HTTP %d: %s", response.StatusCode, text))
	after := response.Header.Get("Retry-After")
	if at, err := http.ParseTime(after); err == nil {
		f.retryAfter = time.Until(at)
	} else {
		f.retryAfter, _ = time.ParseDuration(after + "s") // there may be none
	}
	return f
}

// streamFailure reads an error that came in place of a chunk.
func streamFailure(event []byte) *failure {
	text, status := describe(event)
	return newFailure(status, text)
}

// describe finds the words in an error's body, and the status if its code is one.
func describe(body []byte) (text string, status int) {
	var shape struct {
		Message string
		Error   json.RawMessage
	}
	var nested struct {
		Message string
		Code    json.RawMessage
	}
	var code string
	// Each of these fails for the shapes that it is not meant for.
	_ = json.Unmarshal(body, &shape)
	_ = json.Unmarshal(shape.Error, &text)
	_ = json.Unmarshal(shape.Error, &nested)
	_ = json.Unmarshal(nested.Code, &status)
	_ = json.Unmarshal(nested.Code, &code)
	if text = cmp.Or(text, nested.Message, shape.Message, strings.TrimSpace(string(body))); code != "" {
		text += " (" + code + ")"
	}
	return text, status
}

// transient reports that the same request is worth making again soon.
func (f *failure) transient() bool {
	return f.Retryable && f.retryAfter <= maxPause && !f.refusesRoles() && !f.refusesImages()
}

func (f *failure) refusesRoles() bool {
	return f.Code == schema.CodeProviderError && roleWords.MatchString(f.Message)
}

func (f *failure) refusesImages() bool {
	return f.Code == schema.CodeProviderError && imageWords.MatchString(f.Message)
}

// of is the error for callers.
func (f *failure) of(model string) *schema.Error {
	err := schema.Errorf(f.Code, "model %q: %s", model, f.Message)
	err.Retryable = f.Retryable
	return err
}
