package model

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
)

// The models that GET /v1/models lists. Other names work too.
const (
	ListedModel      = "scripted"
	OtherListedModel = "scripted-mini"
)

func serveModels(w http.ResponseWriter, r *http.Request) {
	out := newChatReply(w, chatRequest{})
	if authOf(r.Header) == AuthNone {
		out.wrongKey()
		return
	}
	var models []object
	for _, id := range []string{ListedModel, OtherListedModel} {
		models = append(models, object{"id": id, "object": "model", "created": createdAt, "owned_by": "system"})
	}
	out.respond(http.StatusOK, object{"object": "list", "data": models})
}

const createdAt = 1_700_000_000

// openAIPart is a piece of content in either of OpenAI's formats.
type openAIPart struct {
	Text string `json:"text"`
	// ImageURL is a string in Responses, and {url} in Chat Completions.
	ImageURL json.RawMessage `json:"image_url"`
	FileData string          `json:"file_data"`
	File     struct {
		FileData string `json:"file_data"`
	} `json:"file"`
}

// mediaType is that of the part's data URL, if it has one.
func (p openAIPart) mediaType() string {
	_, url, _ := strings.Cut(cmp.Or(p.FileData, p.File.FileData, string(p.ImageURL)), "data:")
	mediaType, _, _ := strings.Cut(url, ";")
	return mediaType
}

// openAIContent is a list of parts on the wire, or one string.
type openAIContent []openAIPart

func (c *openAIContent) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]openAIPart)(c))
	}
	*c = openAIContent{{}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

func (c *call) addOpenAI(role string, content openAIContent) {
	var texts []string
	for _, part := range content {
		if mediaType := part.mediaType(); mediaType != "" {
			c.media = append(c.media, mediaType)
		} else if part.Text != "" {
			texts = append(texts, part.Text)
		}
	}
	if role == "tool" {
		c.add(entryResult, strings.Join(texts, "\n"))
		return
	}
	for _, text := range texts {
		switch role {
		case "system", "developer":
			// Codex adds instructions as the conversation goes on.
			c.system = strings.TrimPrefix(c.system+"\n"+text, "\n")
		case "assistant":
			c.add(entryAnswer, text)
		default:
			c.addUser(text)
		}
	}
}

const (
	codeOverflow    = "context_length_exceeded"
	openAIKeyAdvice = "Incorrect API key provided."
)

var openAICodes = map[int]string{401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}

func openAIError(status int, code, message string) object {
	problem := object{"message": message, "type": "invalid_request_error", "param": nil, "code": nil}
	switch {
	case status == http.StatusTooManyRequests:
		problem["type"] = "requests"
	case status >= http.StatusInternalServerError:
		problem["type"] = "server_error"
	}
	if code != "" {
		problem["code"] = code
	}
	return object{"error": problem}
}

func (w *wire) refuseOpenAI(status int, code, message string) {
	if status == http.StatusTooManyRequests {
		// OpenAI's own clients then give up at once, which keeps tests quick.
		w.w.Header().Set("X-Should-Retry", "false")
	}
	// Clients that try again then do so at once.
	w.w.Header().Set("Retry-After-Ms", "1")
	w.respond(status, openAIError(status, code, message))
}

// noQuota is OpenAI's, for both of its formats.
func (w *wire) noQuota() {
	w.refuseOpenAI(http.StatusTooManyRequests, "insufficient_quota", "You exceeded your current quota, please check your plan and billing details.")
}
