package model

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
)

type anthropicRequest struct {
	Model     string          `json:"model"`
	MaxTokens int             `json:"max_tokens"`
	Stream    bool            `json:"stream"`
	System    anthropicBlocks `json:"system"`
	Messages  []struct {
		Role    string          `json:"role"`
		Content anthropicBlocks `json:"content"`
	} `json:"messages"`
	Tools []struct {
		Name string `json:"name"`
	} `json:"tools"`
	OutputConfig struct {
		Effort string `json:"effort"`
	} `json:"output_config"`
}

type anthropicBlock struct {
	Type    string          `json:"type"`
	Text    string          `json:"text"`
	Name    string          `json:"name"`
	Input   json.RawMessage `json:"input"`
	Content anthropicBlocks `json:"content"`
	Source  struct {
		MediaType string `json:"media_type"`
	} `json:"source"`
}

// anthropicBlocks is a list of blocks on the wire, or one string.
type anthropicBlocks []anthropicBlock

func (b *anthropicBlocks) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]anthropicBlock)(b))
	}
	*b = anthropicBlocks{{Type: "text"}}
	return json.Unmarshal(data, &(*b)[0].Text)
}

func (b anthropicBlocks) text() string {
	var texts []string
	for _, block := range b {
		texts = append(texts, block.Text)
	}
	return strings.Join(texts, "\n")
}

func (r anthropicRequest) conversation() (entries conversation, media []string) {
	for _, message := range r.Messages {
		for _, block := range message.Content {
			switch {
			case block.Type == "tool_use":
				entries = append(entries, entry{entryCall, block.Name + " " + string(block.Input)})
			case block.Type == "tool_result":
				entries = append(entries, entry{entryResult, block.Content.text()})
			case block.Source.MediaType != "":
				media = append(media, block.Source.MediaType)
			case block.Type == "thinking":
			case message.Role == "assistant":
				entries = append(entries, entry{entryAnswer, block.Text})
			case message.Role == "system" || claudeCodeContext.MatchString(block.Text):
				entries = append(entries, entry{entryContext, block.Text})
			default:
				entries = append(entries, entry{entryPrompt, block.Text})
			}
		}
	}
	return entries, media
}

// claudeCodeContext matches what Claude Code says in the user's name.
var claudeCodeContext = regexp.MustCompile(`^(<system-reminder>|Your response above was cut off)`)

// claudeCodeCompaction opens Claude Code's request for a summary.
const claudeCodeCompaction = "CRITICAL: Respond with TEXT ONLY"

func (m *Model) serveAnthropic(w http.ResponseWriter, r *http.Request) {
	var body anthropicRequest
	err := json.NewDecoder(r.Body).Decode(&body)
	out := newAnthropicReply(w, body.Model, body.Stream)
	if err != nil {
		out.fail(http.StatusBadRequest, err.Error())
		return
	}

	entries, media := body.conversation()
	request := Request{
		Purpose: PurposeTurn, Model: body.Model, Effort: body.OutputConfig.Effort, System: body.System.text(),
		Conversation: entries.String(), Media: media, Header: r.Header.Clone(),
	}
	request.Prompt, _ = entries.prompt()
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, tool.Name)
	}
	steps := entries.next()
	switch {
	case strings.HasSuffix(r.URL.Path, "/count_tokens"):
		request.Purpose = PurposeCountTokens
	case body.MaxTokens == 1:
		request.Purpose = PurposeModelCheck
	case strings.Contains(request.Prompt, claudeCodeCompaction):
		request.Purpose = PurposeCompaction
		steps = append(entries.beforeSummary(), step{verbSay, "<summary>" + Summary + "</summary>"})
	}

	switch {
	case !m.admit(request, out):
	case request.Purpose == PurposeCountTokens:
		out.respond(http.StatusOK, object{"input_tokens": InputTokens})
	default:
		m.play(r.Context(), r.Header.Get("X-Claude-Code-Session-Id")+request.Prompt, steps, out)
	}
}
