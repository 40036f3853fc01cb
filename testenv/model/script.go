package model

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Say streams text. Several in a row make one message.
func Say(text string) string { return directive(verbSay, text) }

// Think streams reasoning.
func Think(text string) string { return directive(verbThink, text) }

// Shell calls the agent's shell tool.
func Shell(command string) string { return directive(verbShell, command) }

// Write calls the agent's tool for writing a file, or else its shell. The path has no spaces.
func Write(path, content string) string { return directive(verbWrite, path+" "+content) }

// Tool calls any tool. The input is JSON text: a string, for a tool that takes free text.
func Tool(name, input string) string { return directive(verbTool, name+" "+input) }

// MCP calls a tool of an MCP server, under the name that the agent gives it. The
// input is JSON text.
func MCP(server, tool, input string) string { return directive(verbMCP, server+" "+tool+" "+input) }

// Tokens makes the answer that it is part of report count in place of InputTokens.
func Tokens(count int) string { return directive(verbTokens, strconv.Itoa(count)) }

// Ask calls the agent's tool for asking the user a question.
func Ask(question string, choices ...string) string {
	return directive(verbAsk, strings.Join(append([]string{question}, choices...), "|"))
}

// Hold stops the answer until the gate is released or the agent hangs up.
func Hold(gate string) string { return directive(verbHold, gate) }

// Fail answers with an HTTP status, however often the agent tries.
func Fail(status int) string { return directive(verbFail, strconv.Itoa(status)) }

// Overflow answers that the context is too long.
func Overflow() string { return directive(verbOverflow, "") }

// Limit makes the answer that it is part of stop at the model's output limit.
func Limit() string { return directive(verbLimit, "") }

// NoQuota answers that the account is empty, as the vendor of the format words it.
func NoQuota() string { return directive(verbNoQuota, "") }

// Cut drops the connection, and lets the agent's next attempt pass. The agent
// may never read what came just before, unless a Hold lies between.
func Cut() string { return directive(verbCut, "") }

// Big says BigText(size).
func Big(size int) string { return directive(verbBig, strconv.Itoa(size)) }

// BigText is size bytes of text. It does not repeat, which agents take for a loop.
func BigText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "%09d-abcdefghijklmnopqrstu.", text.Len())
	}
	return text.String()[:size]
}

// As answers under the name of another model than was asked for.
func As(model string) string { return directive(verbAs, model) }

// WhenCompacting runs a script ahead of the summary, when this conversation is
// next compacted.
func WhenCompacting(script string) string { return directive(verbCompacting, script) }

// WhenWoken runs a script each time that the agent is told of results in its inbox, once
// the model has read them.
func WhenWoken(script string) string { return directive(verbWoken, script) }

// ApplyPatches has the agent's shell run each "git apply" that a tool's output has asked
// for in this turn.
func ApplyPatches() string { return directive(verbApply, "") }

// Own calls one of Drover's own tools. The input is JSON text.
func Own(tool, input string) string { return MCP("drover", tool, input) }

// Delegate gives a new sub-agent a task.
func Delegate(agent, task string) string {
	return Own("sys_session_send", string(encode(object{"agent": agent, "text": task})))
}

type verb string

const (
	verbSay        verb = "say"
	verbThink      verb = "think"
	verbShell      verb = "sh"
	verbWrite      verb = "write"
	verbTool       verb = "tool"
	verbMCP        verb = "mcp"
	verbTokens     verb = "tokens"
	verbAsk        verb = "ask"
	verbHold       verb = "hold"
	verbFail       verb = "fail"
	verbOverflow   verb = "overflow"
	verbLimit      verb = "limit"
	verbNoQuota    verb = "noquota"
	verbCut        verb = "cut"
	verbBig        verb = "big"
	verbAs         verb = "as"
	verbCompacting verb = "compacting"
	verbWoken      verb = "woken"
	verbApply      verb = "apply"
)

type step struct {
	verb verb
	arg  string
}

func (s step) callsTool() bool {
	return s.verb == verbShell || s.verb == verbWrite || s.verb == verbTool || s.verb == verbAsk || s.verb == verbMCP
}

func (s step) number() int {
	number, _ := strconv.Atoi(s.arg)
	return number
}

var (
	directivePattern = regexp.MustCompile(`(?s)\[\[([a-z]+)(?: (.*?))?\]\]`)
	hideBrackets     = strings.NewReplacer("[", `\x5b`, "]", `\x5d`)
)

func directive(v verb, arg string) string {
	if arg == "" {
		return "[[" + string(v) + "]]"
	}
	if strings.ContainsAny(arg, "[]") || arg[0] == '"' {
		arg = hideBrackets.Replace(strconv.Quote(arg))
	}
	return "[[" + string(v) + " " + arg + "]]"
}

func parse(text string) []step {
	var steps []step
	for _, match := range directivePattern.FindAllStringSubmatch(text, -1) {
		arg := match[2]
		if unquoted, err := strconv.Unquote(arg); err == nil && arg[0] == '"' {
			arg = unquoted
		}
		steps = append(steps, step{verb(match[1]), arg})
	}
	return steps
}

func (s step) check() error {
	switch s.verb {
	case verbFail:
		if status := s.number(); status < 400 || status > 599 {
			return fmt.Errorf("fail takes a status from 400 to 599, not %q", s.arg)
		}
	case verbBig, verbTokens:
		if s.number() <= 0 {
			return fmt.Errorf("%s takes a number above 0, not %q", s.verb, s.arg)
		}
	case verbMCP:
		if words := strings.SplitN(s.arg, " ", 3); len(words) < 3 || !json.Valid([]byte(words[2])) {
			return fmt.Errorf("mcp takes a server, a tool and JSON, not %q", s.arg)
		}
	case verbTool:
		if _, input, _ := strings.Cut(s.arg, " "); !json.Valid([]byte(input)) {
			return fmt.Errorf("tool takes a name and JSON, not %q", s.arg)
		}
	case verbSay, verbThink, verbShell, verbWrite, verbAsk, verbHold, verbOverflow, verbLimit, verbNoQuota, verbCut, verbAs, verbCompacting, verbWoken, verbApply:
	default:
		return fmt.Errorf("unknown directive %q", s.verb)
	}
	return nil
}
