package model

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
)

type chatRequest struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ReasoningEffort string `json:"reasoning_effort"`
	// Reasoning is where Qwen Code puts the effort.
	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning"`
	Messages []struct {
		Role      string        `json:"role"`
		Content   openAIContent `json:"content"`
		ToolCalls []struct {
			Function struct {
				Name      string `json:"name"`
				Arguments string `json:"arguments"`
			} `json:"function"`
		} `json:"tool_calls"`
	} `json:"messages"`
	Tools []struct {
		Function struct {
			Name       string      `json:"name"`
			Parameters inputSchema `json:"parameters"`
		} `json:"function"`
	} `json:"tools"`
}

func (r chatRequest) call() call {
	c := call{model: r.Model, effort: cmp.Or(r.ReasoningEffort, r.Reasoning.Effort)}
	for _, tool := range r.Tools {
		c.tools = append(c.tools, offer{name: tool.Function.Name, schema: tool.Function.Parameters})
	}
	for _, message := range r.Messages {
		c.addOpenAI(message.Role, message.Content)
		for _, use := range message.ToolCalls {
			c.add(entryCall, use.Function.Name+" "+use.Function.Arguments)
		}
	}
	return c
}

func (m *Model) serveChat(w http.ResponseWriter, r *http.Request) {
	var body chatRequest
	err := json.NewDecoder(r.Body).Decode(&body)
	out := newChatReply(w, body)
	if err != nil {
		out.fail(http.StatusBadRequest, err.Error())
		return
	}
	m.answer(r, body.call(), out)
}

// chatReply writes an answer of the Chat Completions API, streamed or whole.
type chatReply struct {
	wire
	id, stop        string
	streamsUsage    bool
	text, reasoning strings.Builder
	calls           []object
}

func newChatReply(w http.ResponseWriter, r chatRequest) *chatReply {
	return &chatReply{wire: newWire(w, r.Model, r.Stream), id: "chatcmpl-" + rand.Text(), stop: "stop", streamsUsage: r.StreamOptions.IncludeUsage}
}

func (c *chatReply) say(delta string) {
	c.text.WriteString(delta)
	c.delta(object{"content": delta}, nil)
}

// think uses the field of vLLM, llama.cpp and DeepSeek. OpenAI has none.
func (c *chatReply) think(delta string) {
	c.reasoning.WriteString(delta)
	c.delta(object{"reasoning_content": delta}, nil)
}

func (c *chatReply) call(use toolUse) {
	id, index := "call_"+rand.Text(), len(c.calls)
	c.delta(object{"tool_calls": []object{{"index": index, "id": id, "type": "function", "function": object{"name": use.name, "arguments": ""}}}}, nil)
	inPieces(string(use.input), func(piece string) {
		c.delta(object{"tool_calls": []object{{"index": index, "function": object{"arguments": piece}}}}, nil)
	})
	c.calls = append(c.calls, object{"id": id, "type": "function", "function": object{"name": use.name, "arguments": string(use.input)}})
	c.stop = "tool_calls"
}

func (c *chatReply) fail(status int, message string) { c.refuse(status, openAICodes[status], message) }
func (c *chatReply) wrongKey()                       { c.fail(http.StatusUnauthorized, openAIKeyAdvice) }

func (c *chatReply) overflow() {
	c.refuse(http.StatusBadRequest, codeOverflow,
		"This model's maximum context length is 128000 tokens. However, your messages resulted in 1200000 tokens.")
}

func (c *chatReply) refuse(status int, code, message string) {
	if c.started {
		c.send("", encode(openAIError(status, code, message)))
		return
	}
	c.refuseOpenAI(status, code, message)
}

func (c *chatReply) finish() {
	if c.limited {
		c.stop = "length"
	}
	if c.streaming {
		c.delta(object{}, &c.stop)
		if c.streamsUsage {
			c.send("", encode(c.completion("chat.completion.chunk", []object{}, c.usage())))
		}
		c.send("", []byte("[DONE]"))
		return
	}
	message := object{"role": "assistant", "content": nil}
	if c.text.Len() > 0 {
		message["content"] = c.text.String()
	}
	if c.reasoning.Len() > 0 {
		message["reasoning_content"] = c.reasoning.String()
	}
	if c.calls != nil {
		message["tool_calls"] = c.calls
	}
	c.respond(http.StatusOK, c.completion("chat.completion", []object{{"index": 0, "message": message, "finish_reason": c.stop}}, c.usage()))
}

func (c *chatReply) delta(delta object, stop *string) {
	if c.begin() {
		delta["role"] = "assistant"
	}
	c.send("", encode(c.completion("chat.completion.chunk", []object{{"index": 0, "delta": delta, "finish_reason": stop}}, nil)))
}

func (c *chatReply) completion(kind string, choices []object, usage object) object {
	return object{"id": c.id, "object": kind, "created": createdAt, "model": c.model, "choices": choices, "usage": usage}
}

func (c *chatReply) usage() object {
	return object{
		"prompt_tokens": c.promptTokens(), "prompt_tokens_details": object{"cached_tokens": CachedInputTokens},
		"completion_tokens": OutputTokens, "total_tokens": c.promptTokens() + OutputTokens,
	}
}
