package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/drover/drover/schema"
)

type sum struct{ usage []schema.Usage }

func (*sum) Admit(context.Context) (func(), error) { return func() {}, nil }
func (s *sum) Count(u schema.Usage)                { s.usage = schema.SumUsage(s.usage, []schema.Usage{u}) }

type canned struct{ contentType, body string }

func (c canned) RoundTrip(request *http.Request) (*http.Response, error) {
	_, err := io.Copy(io.Discard, request.Body)
	return &http.Response{
		ContentLength: int64(len(c.body)), StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {c.contentType}}, Body: io.NopCloser(iotest.OneByteReader(strings.NewReader(c.body))),
	}, err
}

func TestEachVendorsTokensAreCountedOnceAndThoseLeftUnsaidAreEstimated(t *testing.T) {
	const stream, whole = "text/event-stream; charset=utf-8", "application/json"
	start := "event: message_start\r\ndata: " + `{"message":{"model":"m","usage":{"input_tokens":100,"cache_read_input_tokens":40,"cache_creation_input_tokens":20,"output_tokens":1}}}` + "\r\n"
	for _, c := range []struct {
		name, path string
		canned
		want string
	}{
		{"Anthropic", "", canned{stream, start + `data: {"usage":{"input_tokens":100,"output_tokens":10}}` + "\n\n"}, "m 100 40 20 10"},
		{"Anthropic, cut", "", canned{stream, start + strings.Repeat("x", 160)}, "m 100 40 20 11"},
		{"Anthropic, whole", "", canned{whole, "{\n\"model\":\"m\",\n\"usage\":{\"input_tokens\":7,\"output_tokens\":3}}\n"}, "m 7 0 0 3"},
		{"Responses", "", canned{stream, `data: {"response":{"model":"m","usage":null}}` + "\n" +
			`data: {"response":{"model":"m","usage":{"input_tokens":140,"input_tokens_details":{"cached_tokens":40},"output_tokens":10}}}`}, "m 100 40 0 10"},
		{"Responses, left to run", "", canned{whole, `{"model":"m","status":"queued","background":true,"max_output_tokens":null}`}, "m 100 0 0 128000"},
		{"Responses, left to run within a limit", "", canned{stream, `data: {"response":{"model":"m","status":"in_progress","background":true,"max_output_tokens":900,"usage":{}}}`}, "m 100 0 0 900"},
		{"Responses, followed to its end", "", canned{stream, `data: {"response":{"model":"m","status":"queued","background":true}}` + "\n" +
			`data: {"response":{"model":"m","status":"completed","background":true,"usage":{"input_tokens":7,"output_tokens":3}}}`}, "m 7 0 0 3"},
		{"Chat", "", canned{stream, `data: {"model":"m","usage":{"prompt_tokens":140,"prompt_tokens_details":{"cached_tokens":40},"completion_tokens":10}}` + "\ndata: [DONE]\n"}, "m 100 40 0 10"},
		{"Chat, with no usage", "", canned{stream, strings.Repeat("x", 320)}, " 100 0 0 20"},
		{"Gemini", "", canned{whole, `[{"modelVersion":"m","usageMetadata":{"promptTokenCount":140,"cachedContentTokenCount":40,"candidatesTokenCount":2}},
			{"usageMetadata":{"promptTokenCount":140,"cachedContentTokenCount":40,"candidatesTokenCount":7,"thoughtsTokenCount":3}}]`}, "m 100 40 0 10"},
		{"usage in the model's own words", "", canned{stream, `data: {"delta":{"text":"\"usage\":{\"output_tokens\":-5}"}}` + "\n" + `data: {"model":"m","usage":{"output_tokens":4}}`}, "m 0 0 0 4"},
		{"a count of tokens", "/count_tokens", canned{whole, `{"input_tokens":5}`}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			counted := &sum{}
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://provider/v1/messages"+c.path, strings.NewReader(strings.Repeat("x", 400)))
			response, err := metered{c.canned, counted}.RoundTrip(request)
			if err != nil {
				t.Fatal(err)
			}
			passed, _ := io.ReadAll(response.Body)
			response.Body.Close()
			var got strings.Builder
			for _, u := range counted.usage {
				fmt.Fprint(&got, u.Model+" ", u.InputTokens, u.CachedInputTokens, u.CacheWriteTokens, u.OutputTokens)
			}
			if got.String() != c.want || string(passed) != c.body {
				t.Fatalf("counted %q, want %q; passed on %q", &got, c.want, passed)
			}
		})
	}
}

func TestAnAnswerIsCountedBeforeItsLastByteIsPassedOn(t *testing.T) {
	counted, whole := &sum{}, canned{"application/json", `{"usage":{"input_tokens":7,"output_tokens":3}}`}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://provider/v1/messages", strings.NewReader("x"))
	response, err := metered{whole, counted}.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.ReadFull(response.Body, make([]byte, len(whole.body))); err != nil || len(counted.usage) != 1 || counted.usage[0].Tokens() != 10 {
		t.Fatalf("counted %+v: %v", counted.usage, err)
	}
}
