package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

// maxAnswerSize ends a stream that would never end by itself.
const maxAnswerSize = 32 << 20

// chunk is one event of a stream, with the fields that other servers add.
type chunk struct {
	Model   string
	Error   *json.RawMessage
	Choices []struct {
		FinishReason string `json:"finish_reason"`
		Delta        struct {
			Content, Refusal, Reasoning string
			ReasoningContent            string      `json:"reasoning_content"`
			ToolCalls                   []callPiece `json:"tool_calls"`
		}
	}
	Usage *struct {
		Prompt     int64 `json:"prompt_tokens"`
		Completion int64 `json:"completion_tokens"`
		Details    struct {
			Cached  int64 `json:"cached_tokens"`
			Written int64 `json:"cache_write_tokens"`
		} `json:"prompt_tokens_details"`
	}
}

type callPiece struct {
	Index    int
	ID       string
	Function struct {
		Name      string
		Arguments argumentText
	}
}

// argumentText is JSON text, which some servers send as the object itself.
type argumentText string

func (a *argumentText) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(a)) != nil {
		*a = argumentText(strings.ToValidUTF8(string(data), "\uFFFD"))
	}
	return nil
}

// call is a tool call as the model made it. Any part may be missing or wrong.
type call struct {
	index     int
	id, name  string
	arguments []byte
}

// answer is what one attempt has brought so far.
type answer struct {
	// id is for the item of its text.
	id       string
	show     func(offset int, text string)
	progress func()

	model           string
	text, reasoning strings.Builder
	calls           []*call
	size            int
	finishReason    string
	usage           []schema.Usage
	contextTokens   int
}

func (a *answer) read(response *http.Response) *failure {
	for events := ssestream.NewDecoder(response); events.Next(); {
		a.progress()
		data := bytes.TrimSpace(events.Event().Data)
		if string(data) == "[DONE]" {
			return nil
		}
		var c chunk
		switch err := json.Unmarshal(data, &c); {
		case len(data) == 0:
		case err != nil:
			return brokenAnswer("the stream holds something that is no Chat Completions chunk")
		case c.Error != nil:
			return streamFailure(data, a.model)
		default:
			a.add(c)
		}
		if a.finishReason == "error" || a.finishReason == "abort" {
			return brokenAnswer("the server gave up on the answer")
		}
		if a.size > maxAnswerSize {
			return &failure{Error: schema.Errorf(schema.CodeTooLarge, "the answer is over %d MiB", maxAnswerSize>>20)}
		}
	}
	if a.finishReason == "" {
		return brokenAnswer("the stream ended before the answer did")
	}
	return nil
}

func (a *answer) add(c chunk) {
	a.model = cmp.Or(c.Model, a.model)
	if u := c.Usage; u != nil {
		a.contextTokens = int(u.Prompt)
		a.usage = []schema.Usage{{
			Model: a.model, InputTokens: max(0, u.Prompt-u.Details.Cached-u.Details.Written),
			CachedInputTokens: u.Details.Cached, CacheWriteTokens: u.Details.Written, OutputTokens: u.Completion,
		}}
	}
	for _, choice := range c.Choices {
		a.finishReason = cmp.Or(choice.FinishReason, a.finishReason)
		thought, text := cmp.Or(choice.Delta.Reasoning, choice.Delta.ReasoningContent), choice.Delta.Content+choice.Delta.Refusal
		a.size += len(thought) + len(text)
		a.reasoning.WriteString(thought)
		if text != "" {
			a.show(a.text.Len(), text)
			a.text.WriteString(text)
		}
		for _, piece := range choice.Delta.ToolCalls {
			const leastPiece = 64 // an empty one can still begin a call
			a.size += leastPiece + len(piece.ID) + len(piece.Function.Name) + len(piece.Function.Arguments)
			c := a.callOf(piece)
			c.id, c.name = cmp.Or(c.id, piece.ID), cmp.Or(c.name, piece.Function.Name)
			c.arguments = append(c.arguments, piece.Function.Arguments...)
		}
	}
}

// callOf finds or begins the call that a piece belongs to. Where a server gives
// every call the index 0, or none, a name begins the next one: if it comes with
// another id, or after whole arguments.
func (a *answer) callOf(piece callPiece) *call {
	for _, c := range slices.Backward(a.calls) {
		if c.index != piece.Index {
			continue
		}
		otherID := piece.ID != "" && c.id != "" && piece.ID != c.id
		again := piece.Function.Name == c.name && piece.ID == c.id && piece.Function.Arguments == "" && c.id != ""
		if piece.Function.Name == "" || c.name == "" || again || !otherID && !json.Valid(c.arguments) {
			return c
		}
		break
	}
	a.calls = append(a.calls, &call{index: piece.Index})
	return a.calls[len(a.calls)-1]
}

// cutShort says why the server ended the answer before the model did.
func (a *answer) cutShort() *schema.Error {
	switch a.finishReason {
	case "length":
		return harness.CutAtOutputLimit()
	case "content_filter":
		return harness.CutByFilter()
	default:
		return nil
	}
}

// useless is cutShort for an answer that has nothing to go on with.
func (a *answer) useless() *schema.Error {
	if a.text.Len() > 0 || len(a.calls) > 0 {
		return nil
	}
	return a.cutShort()
}
