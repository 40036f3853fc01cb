package model

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/drover/drover/schema"
)

// object is a JSON literal.
type object map[string]any

// encode leaves <, > and & as they are, as a model would in a call's arguments.
func encode(value object) json.RawMessage {
	data, err := schema.Encode(value)
	if err != nil {
		panic(err)
	}
	return data
}

// wire is what the replies of all formats share.
type wire struct {
	w                  http.ResponseWriter
	model              string
	inputTokens        int
	streaming, started bool
	// limited says that the answer stops at the output limit.
	limited bool
}

func newWire(w http.ResponseWriter, model string, streaming bool) wire {
	return wire{w: w, model: model, inputTokens: InputTokens, streaming: streaming}
}

func (w *wire) as(model string)        { w.model = model }
func (w *wire) reportInput(tokens int) { w.inputTokens = tokens }
func (w *wire) reachLimit()            { w.limited = true }

// promptTokens is the input of a format that counts the cached tokens in.
func (w *wire) promptTokens() int { return w.inputTokens + CachedInputTokens }

// begin starts the stream, and reports whether this call did so.
func (w *wire) begin() bool {
	if !w.streaming || w.started {
		return false
	}
	w.started = true
	w.w.Header().Set("Content-Type", "text/event-stream")
	return true
}

// send writes a server-sent event, whose name may be empty, if the answer is streamed.
func (w *wire) send(name string, data []byte) {
	if !w.streaming {
		return
	}
	w.begin()
	if name != "" {
		fmt.Fprintf(w.w, "event: %s\n", name)
	}
	fmt.Fprintf(w.w, "data: %s\n\n", data)
	_ = http.NewResponseController(w.w).Flush()
}

func (w *wire) respond(status int, body object) {
	w.w.Header().Set("Content-Type", "application/json")
	w.w.WriteHeader(status)
	_, _ = w.w.Write(encode(body))
}
