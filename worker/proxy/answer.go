package proxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/drover/drover/schema"
)

// answer is a whole answer, or one event of a streamed one. It has the fields in which
// Anthropic's, OpenAI's two and Gemini's APIs tell what a call used and how it ended.
type answer struct {
	// A stream's first event holds the answer as its Message, or its last as its Response.
	Message, Response *answer

	Type, Status         string
	Model, ModelVersion  string
	Usage, UsageMetadata *counts
	Error                json.RawMessage

	// Anthropic
	StopReason string `json:"stop_reason"`
	Delta      struct {
		StopReason string `json:"stop_reason"`
	}

	// OpenAI
	ServiceTier string `json:"service_tier"`
	Background  bool
	MaxOutput   int64                   `json:"max_output_tokens"`
	Incomplete  struct{ Reason string } `json:"incomplete_details"`
	Output      []struct{ Type string }
	Choices     []struct {
		FinishReason string `json:"finish_reason"`
	}

	// Gemini
	Candidates     []struct{ FinishReason string }
	PromptFeedback struct{ BlockReason string }
}

// Inside a JSON string every quote is escaped, so the model's own words never match these.
var (
	// tellingKeys are in each event that is worth decoding.
	tellingKeys = []string{
		`"usage`, `"background"`, `"error"`, `"stop_reason"`, `"finish_reason"`, `"finishReason"`, `"blockReason"`,
		`"response.completed"`, `"response.incomplete"`,
	}
	// toolCallKeys are for Responses and Gemini, whose stop reasons do not tell of a tool call.
	toolCallKeys = []string{`"call_id"`, `"functionCall"`}
)

func hasAny(data []byte, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return bytes.Contains(data, []byte(key)) })
}

// decodeAnswers reads one answer or event, or Gemini's list of them.
func decodeAnswers(data []byte) []answer {
	// A field of another type spoils only itself, and what is not JSON tells nothing.
	if bytes.HasPrefix(data, []byte("[")) {
		var list []answer
		_ = json.Unmarshal(data, &list)
		return list
	}
	var one answer
	_ = json.Unmarshal(data, &one)
	return []answer{one}
}

func (a *answer) inner() *answer { return cmp.Or(a.Response, a.Message, a) }

// failure returns the body of an error that came in place of the answer, or nil. The
// event is the text that the answer was decoded from.
func (a *answer) failure(event []byte) []byte {
	if detail := a.inner().Error; len(detail) > 0 && string(detail) != "null" {
		return slices.Concat([]byte(`{"error":`), detail, []byte(`}`))
	}
	if a.Type == "error" {
		return bytes.Clone(event)
	}
	return nil
}

// stop tells why the answer ended, if this event says so.
func (a *answer) stop() Stop {
	a = a.inner()
	if a.PromptFeedback.BlockReason != "" {
		return StopFiltered
	}
	reason := cmp.Or(a.StopReason, a.Delta.StopReason, a.Incomplete.Reason)
	switch {
	case len(a.Choices) > 0:
		reason = a.Choices[0].FinishReason
	case len(a.Candidates) > 0:
		reason = a.Candidates[0].FinishReason
	case a.Status == "completed":
		reason = cmp.Or(reason, a.Status)
	}
	switch reason {
	case "":
		return ""
	case "max_tokens", "model_context_window_exceeded", "length", "max_output_tokens", "MAX_TOKENS":
		return StopOutputLimit
	case "refusal", "content_filter", "SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII":
		return StopFiltered
	case "tool_use", "pause_turn", "tool_calls", "function_call":
		return StopToolCall
	default:
		return StopFinished
	}
}

// usage is the call's total so far, if this event gives it.
func (a *answer) usage() (total Usage, given bool) {
	a = a.inner()
	c := cmp.Or(a.Usage, a.UsageMetadata)
	if c == nil {
		return Usage{}, false
	}
	// OpenAI and Gemini count these among the input. Anthropic counts them apart.
	read := c.InputDetails.Read + c.PromptDetails.Read + c.CachedContentTokenCount
	written := c.InputDetails.Written + c.PromptDetails.Written
	total = Usage{
		Usage: schema.Usage{
			Model:             cmp.Or(a.Model, a.ModelVersion),
			InputTokens:       c.Input + c.Prompt + c.PromptTokenCount - read - written,
			CachedInputTokens: c.CacheRead + read,
			// A gateway may give the writes in both vendors' fields.
			CacheWriteTokens: max(c.CacheWrite, written),
			OutputTokens:     c.Output + c.Completion + c.CandidatesTokenCount + c.ThoughtsTokenCount,
		},
		HourCacheWriteTokens: c.CacheCreation.Hour,
		WebSearches:          c.ServerTools.WebSearches,
		Fast:                 c.Speed == "fast" || a.ServiceTier == "priority" || a.ServiceTier == "fast",
	}
	for _, item := range a.Output {
		if item.Type == "web_search_call" {
			total.WebSearches++
		}
	}
	return total, true
}

type counts struct {
	// Anthropic, and in part OpenAI's Responses
	Input         int64 `json:"input_tokens"`
	CacheRead     int64 `json:"cache_read_input_tokens"`
	CacheWrite    int64 `json:"cache_creation_input_tokens"`
	Output        int64 `json:"output_tokens"`
	Speed         string
	CacheCreation struct {
		Hour int64 `json:"ephemeral_1h_input_tokens"`
	} `json:"cache_creation"`
	ServerTools struct {
		WebSearches int64 `json:"web_search_requests"`
	} `json:"server_tool_use"`

	// OpenAI
	Prompt        int64       `json:"prompt_tokens"`
	Completion    int64       `json:"completion_tokens"`
	InputDetails  cacheCounts `json:"input_tokens_details"`
	PromptDetails cacheCounts `json:"prompt_tokens_details"`

	// Gemini
	PromptTokenCount, CachedContentTokenCount, CandidatesTokenCount, ThoughtsTokenCount int64
}

type cacheCounts struct {
	Read    int64 `json:"cached_tokens"`
	Written int64 `json:"cache_write_tokens"`
}
