// Command echo-agent is the least ACP agent: it answers a prompt with the prompt's text.
package main

import (
	"encoding/json"
	"log"
	"os"
)

type request struct {
	ID     json.RawMessage
	Method string
	Params struct{ Prompt []struct{ Text string } }
}

func main() {
	for in := json.NewDecoder(os.Stdin); in.More(); {
		var r request
		if err := in.Decode(&r); err != nil {
			log.Fatal(err)
		}
		switch {
		case r.ID == nil:
		case r.Method == "initialize":
			r.answer(`"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}`)
		case r.Method == "session/new", r.Method == "session/load":
			r.answer(`"result":{"sessionId":"echo"}`)
		case r.Method == "session/prompt":
			for _, block := range r.Params.Prompt {
				text, _ := json.Marshal(block.Text) // a string always can be
				send(`"method":"session/update","params":{"sessionId":"echo","update":` +
					`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":` + string(text) + `}}}`)
			}
			r.answer(`"result":{"stopReason":"end_turn"}`)
		default:
			r.answer(`"error":{"code":-32601,"message":"no such method"}`)
		}
	}
}

func (r request) answer(outcome string) { send(`"id":` + string(r.ID) + "," + outcome) }

func send(fields string) {
	if _, err := os.Stdout.WriteString(`{"jsonrpc":"2.0",` + fields + "}\n"); err != nil {
		log.Fatal(err)
	}
}
