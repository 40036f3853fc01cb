package proxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/drover/drover/schema"
)

const (
	// maxMetered is the longest answer, or event of a streamed one, whose counts are read.
	maxMetered = 8 << 20
	// A call that gives no final count is estimated: its input from the request's size, and
	// its output from the size of the answer, which is mostly framing.
	requestBytesPerToken, answerBytesPerToken = 4, 16
	// longestAnswer is in tokens. It is counted for an answer that is written unseen, with no limit.
	longestAnswer = 128_000
)

// Meter holds an agent's model calls to a budget.
type Meter interface {
	// Admit comes before each call, and done after it. The agent sees the error.
	Admit(context.Context) (done func(), err error)
	// Count adds what a call has used, before the agent can read that part of the answer.
	Count(schema.Usage)
}

// metered is a transport that counts tokens in the answers of any vendor's API. So what a
// session spends does not rest on the agent's word, nor on which process makes the call.
type metered struct {
	http.RoundTripper
	meter Meter
}

func (m metered) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body == nil || strings.HasSuffix(request.URL.Path, "/count_tokens") || strings.HasSuffix(request.URL.Path, ":countTokens") {
		return m.RoundTripper.RoundTrip(request)
	}
	sent := &countedBody{ReadCloser: request.Body}
	request = request.WithContext(request.Context())
	request.Body = sent
	response, err := m.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode/100 == 2 {
		streamed := strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
		response.Body = &meteredBody{ReadCloser: response.Body, meter: m.meter, sent: sent, streamed: streamed, left: response.ContentLength}
	} else if err != nil && request.Context().Err() != nil {
		// The provider may bill a call that the agent has hung up on.
		m.meter.Count(schema.Usage{InputTokens: sent.size.Load() / requestBytesPerToken})
	}
	return response, err
}

type countedBody struct {
	io.ReadCloser
	size atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.size.Add(int64(n))
	return n, err
}

type meteredBody struct {
	io.ReadCloser
	meter    Meter
	sent     *countedBody
	streamed bool
	// left is negative for an answer of unknown length.
	left int64

	// part is the line, or the whole answer, that has not been looked at.
	part []byte
	// counted is what the meter has been told, and uncounted the bytes since the last count.
	counted   schema.Usage
	uncounted int64
	final     bool
	// unseen is the most output of a call that goes on at the provider after its answer.
	unseen int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	for line := range bytes.Lines(p[:n]) {
		b.part, b.uncounted = append(b.part, line[:min(len(line), maxMetered-len(b.part))]...), b.uncounted+int64(len(line))
		if b.streamed && line[len(line)-1] == '\n' {
			b.look()
		}
	}
	// An agent that was told the length can make its next call before the end is read here.
	if b.left -= int64(n); b.left == 0 || err != nil {
		b.look()
	}
	return n, err
}

func (b *meteredBody) Close() error {
	if !b.final {
		estimate := b.counted
		if estimate.OutputTokens += b.uncounted / answerBytesPerToken; estimate.Tokens() == estimate.OutputTokens {
			estimate.InputTokens = b.sent.size.Load() / requestBytesPerToken
		}
		estimate.OutputTokens = max(estimate.OutputTokens, b.unseen)
		b.raise(estimate)
	}
	return b.ReadCloser.Close()
}

// counts has the fields in which Anthropic's, OpenAI's two and Gemini's APIs give usage.
type counts struct {
	Input      int64 `json:"input_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
	Output     int64 `json:"output_tokens"`

	Prompt        int64  `json:"prompt_tokens"`
	Completion    int64  `json:"completion_tokens"`
	InputDetails  cached `json:"input_tokens_details"`
	PromptDetails cached `json:"prompt_tokens_details"`

	PromptTokenCount, CachedContentTokenCount, CandidatesTokenCount, ThoughtsTokenCount int64
}

// cached tokens are among the input's.
type cached struct {
	Tokens int64 `json:"cached_tokens"`
}

type answer struct {
	Model, ModelVersion  string
	Usage, UsageMetadata *counts
	Status               string
	Background           bool
	MaxOutput            int64 `json:"max_output_tokens"`
	// A stream's first event holds the answer as its Message, or its last as its Response.
	Message, Response *answer
}

func (b *meteredBody) look() {
	data := bytes.TrimSpace(bytes.TrimPrefix(b.part, []byte("data:")))
	defer func() { b.part = b.part[:0] }()
	var events []answer
	if !bytes.HasPrefix(data, []byte("[")) {
		data = append(append([]byte("["), data...), ']')
	}
	if !bytes.Contains(data, []byte(`"usage`)) && !bytes.Contains(data, []byte(`"background"`)) || json.Unmarshal(data, &events) != nil {
		return
	}
	for _, event := range events {
		inner := cmp.Or(event.Response, event.Message, &event)
		c := cmp.Or(inner.Usage, inner.UsageMetadata)
		if inner.Background && (inner.Status == "queued" || inner.Status == "in_progress") {
			b.counted.Model, b.unseen = inner.Model, cmp.Or(inner.MaxOutput, longestAnswer)
			continue
		}
		if c == nil {
			continue
		}
		among := c.InputDetails.Tokens + c.PromptDetails.Tokens + c.CachedContentTokenCount
		b.final, b.uncounted = event.Message == nil, 0
		b.raise(schema.Usage{
			Model: cmp.Or(inner.Model, inner.ModelVersion), InputTokens: c.Input + c.Prompt + c.PromptTokenCount - among, CachedInputTokens: c.CacheRead + among,
			CacheWriteTokens: c.CacheWrite, OutputTokens: c.Output + c.Completion + c.CandidatesTokenCount + c.ThoughtsTokenCount,
		})
	}
}

// raise counts what a call's totals have above the earlier ones.
func (b *meteredBody) raise(total schema.Usage) {
	rise := func(counted *int64, total int64) int64 {
		more := max(0, total-*counted)
		*counted += more
		return more
	}
	c := &b.counted
	c.Model = cmp.Or(total.Model, c.Model)
	b.meter.Count(schema.Usage{
		Model: c.Model, InputTokens: rise(&c.InputTokens, total.InputTokens), CachedInputTokens: rise(&c.CachedInputTokens, total.CachedInputTokens),
		CacheWriteTokens: rise(&c.CacheWriteTokens, total.CacheWriteTokens), OutputTokens: rise(&c.OutputTokens, total.OutputTokens),
	})
}
