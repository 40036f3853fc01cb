package model

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"strings"
)

// anthropicReply writes an answer of the Messages API, streamed or whole.
type anthropicReply struct {
	wire
	id     string
	stop   string
	blocks []object
	// open is the type of the text or thinking block being written.
	open string
	text strings.Builder
}

func newAnthropicReply(w http.ResponseWriter, model string, streaming bool) *anthropicReply {
	return &anthropicReply{wire: newWire(w, model, streaming), id: "msg_" + rand.Text(), stop: "end_turn", blocks: []object{}}
}

func (a *anthropicReply) say(delta string)   { a.extend("text", delta) }
func (a *anthropicReply) think(delta string) { a.extend("thinking", delta) }

func (a *anthropicReply) call(use toolUse) {
	block := object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": use.name, "input": object{}}
	a.startBlock(block)
	inPieces(string(use.input), func(piece string) { a.delta(object{"type": "input_json_delta", "partial_json": piece}) })
	block["input"] = use.input
	a.stopBlock(block)
	a.stop = "tool_use"
}

func (a *anthropicReply) wrongKey() { a.fail(http.StatusUnauthorized, "invalid key") }

func (a *anthropicReply) overflow() {
	a.fail(http.StatusBadRequest, "prompt is too long: 1200000 tokens > 1000000 maximum")
}

var anthropicErrors = map[int]string{
	400: "invalid_request_error", 401: "authentication_error", 403: "permission_error", 404: "not_found_error",
	413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error",
}

func (a *anthropicReply) fail(status int, message string) {
	body := object{"type": "error", "error": object{"type": cmp.Or(anthropicErrors[status], "api_error"), "message": message}}
	if a.started {
		a.event("error", body)
		return
	}
	if status == http.StatusTooManyRequests {
		// A long wait makes clients give up at once, which keeps tests quick.
		a.w.Header().Set("Retry-After", "3600")
	}
	a.respond(status, body)
}

func (a *anthropicReply) noQuota() {
	a.fail(http.StatusBadRequest, "Your credit balance is too low to access the Anthropic API.")
}

func (a *anthropicReply) finish() {
	if a.limited {
		a.stop = "max_tokens"
	}
	a.closeText()
	if !a.streaming {
		message := a.message()
		message["stop_reason"] = a.stop
		a.respond(http.StatusOK, message)
		return
	}
	a.event("message_delta", object{"delta": object{"stop_reason": a.stop}, "usage": object{"output_tokens": OutputTokens}})
	a.event("message_stop", object{})
}

func (a *anthropicReply) message() object {
	return object{
		"id": a.id, "type": "message", "role": "assistant", "model": a.model, "content": a.blocks,
		"usage": object{
			"input_tokens": a.inputTokens, "cache_read_input_tokens": CachedInputTokens,
			"cache_creation_input_tokens": CacheWriteTokens, "output_tokens": OutputTokens,
		},
	}
}

func (a *anthropicReply) extend(kind, delta string) {
	if a.open != kind {
		a.startBlock(object{"type": kind, kind: ""})
		a.open = kind
	}
	a.text.WriteString(delta)
	a.delta(object{"type": kind + "_delta", kind: delta})
}

func (a *anthropicReply) closeText() {
	if a.open == "" {
		return
	}
	block := object{"type": a.open, a.open: a.text.String()}
	if a.open == "thinking" {
		block["signature"] = "c2NyaXB0ZWQ="
		a.delta(object{"type": "signature_delta", "signature": block["signature"]})
	}
	a.stopBlock(block)
	a.open = ""
	a.text.Reset()
}

func (a *anthropicReply) startBlock(block object) {
	a.closeText()
	a.event("content_block_start", object{"index": len(a.blocks), "content_block": block})
}

func (a *anthropicReply) delta(delta object) {
	a.event("content_block_delta", object{"index": len(a.blocks), "delta": delta})
}

func (a *anthropicReply) stopBlock(block object) {
	a.event("content_block_stop", object{"index": len(a.blocks)})
	a.blocks = append(a.blocks, block)
}

func (a *anthropicReply) event(name string, data object) {
	if a.begin() {
		a.event("message_start", object{"message": a.message()})
	}
	data["type"] = name
	a.send(name, encode(data))
}
