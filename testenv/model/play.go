package model

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// reply writes one answer in some wire format.
type reply interface {
	as(model string)
	say(delta string)
	think(delta string)
	shell(command string)
	write(path, content string)
	ask(question string, choices []string)
	call(tool string, input json.RawMessage)
	fail(status int, message string)
	overflow()
	finish()
}

// play runs the steps of one answer. Its retries share the identity.
func (m *Model) play(ctx context.Context, identity string, steps []step, out reply) {
	for _, s := range steps {
		if err := s.check(); err != nil {
			out.fail(http.StatusBadRequest, "bad script: "+err.Error())
			return
		}
	}
	for _, s := range steps {
		number, _ := strconv.Atoi(s.arg)
		first, rest, _ := strings.Cut(s.arg, " ")
		switch s.verb {
		case verbAs:
			out.as(s.arg)
		case verbSay:
			inPieces(s.arg, out.say)
		case verbBig:
			inPieces(BigText(number), out.say)
		case verbThink:
			inPieces(s.arg, out.think)
		case verbShell:
			out.shell(s.arg)
		case verbWrite:
			out.write(first, rest)
		case verbAsk:
			parts := strings.Split(s.arg, "|")
			out.ask(parts[0], parts[1:])
		case verbTool:
			out.call(first, json.RawMessage(rest))
		case verbHold:
			if m.hold(ctx, s.arg); ctx.Err() != nil {
				return
			}
		case verbCut:
			if m.firstAttempt(identity) {
				panic(http.ErrAbortHandler)
			}
		case verbFail:
			out.fail(number, "scripted failure")
			return
		case verbOverflow:
			out.overflow()
			return
		case verbCompacting:
		}
	}
	out.finish()
}

func inPieces(text string, send func(string)) {
	const pieces, largest = 3, 64 << 10
	runes := []rune(text)
	for piece := range slices.Chunk(runes, min(max(len(runes)/pieces, 1), largest)) {
		send(string(piece))
	}
}
