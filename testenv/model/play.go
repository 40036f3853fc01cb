package model

import (
	"context"
	"net/http"
	"slices"
)

// reply writes one answer in some wire format.
type reply interface {
	as(model string)
	reportInput(tokens int)
	say(delta string)
	think(delta string)
	call(use toolUse)
	fail(status int, message string)
	wrongKey()
	overflow()
	noQuota()
	reachLimit()
	finish()
}

// play runs the steps of one answer. Its retries share the identity.
func (m *Model) play(ctx context.Context, identity string, steps []step, tools toolbox, out reply) {
	var use toolUse
	for _, s := range steps {
		err := s.check()
		if err == nil && s.callsTool() {
			use, err = tools.use(s)
		}
		if err != nil {
			out.fail(http.StatusBadRequest, "bad script: "+err.Error())
			return
		}
		// Some formats give the count before the first word.
		if s.verb == verbTokens {
			out.reportInput(s.number())
		}
	}
	for _, s := range steps {
		switch s.verb {
		case verbAs:
			out.as(s.arg)
		case verbSay:
			inPieces(s.arg, out.say)
		case verbBig:
			inPieces(BigText(s.number()), out.say)
		case verbThink:
			inPieces(s.arg, out.think)
		case verbShell, verbWrite, verbAsk, verbTool, verbMCP:
			out.call(use)
		case verbHold:
			if m.hold(ctx, s.arg); ctx.Err() != nil {
				return
			}
		case verbCut:
			if m.firstAttempt(identity) {
				panic(http.ErrAbortHandler)
			}
		case verbFail:
			out.fail(s.number(), "scripted failure: "+http.StatusText(s.number()))
			return
		case verbLimit:
			out.reachLimit()
		case verbNoQuota:
			out.noQuota()
			return
		case verbOverflow:
			out.overflow()
			return
		case verbCompacting, verbWoken, verbApply, verbTokens:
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
