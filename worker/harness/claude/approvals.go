package claude

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

const (
	planTool       = "ExitPlanMode"
	questionTool   = "AskUserQuestion"
	maxSummarySize = 200
)

// toolInput is what summaries and questions need of any tool's input.
type toolInput struct {
	Command   string `json:"command"`
	FilePath  string `json:"file_path"`
	URL       string `json:"url"`
	Plan      string `json:"plan"`
	Questions []struct {
		Question    string          `json:"question"`
		Options     []schema.Choice `json:"options"`
		MultiSelect bool            `json:"multiSelect"`
	} `json:"questions"`
}

func (p permissionRequest) input() (input toolInput) {
	// Another tool may use one of the names for another type, which leaves that field empty.
	_ = json.Unmarshal(p.Input, &input)
	return input
}

func questionID(index int) string { return "q" + strconv.Itoa(index+1) }

func (p permissionRequest) describe() schema.ApprovalRequest {
	input := p.input()
	request := schema.ApprovalRequest{Kind: schema.ApprovalTool, Tool: p.Tool, Input: json.RawMessage(validText(p.Input))}
	allow, deny := "Allow", "Deny"
	switch p.Tool {
	case questionTool:
		request.Kind = schema.ApprovalQuestion
		var texts []string
		for i, q := range input.Questions {
			texts = append(texts, q.Question)
			request.Questions = append(request.Questions,
				schema.Question{ID: questionID(i), Text: q.Question, Choices: q.Options, Multiple: q.MultiSelect})
		}
		request.Summary = oneLine(strings.Join(texts, " "))
		return request
	case planTool:
		request.Kind, request.Summary = schema.ApprovalPlan, oneLine(cmp.Or(input.Plan, "Leave plan mode"))
		allow, deny = "Carry out the plan", "Keep planning"
	default:
		request.Summary = oneLine(p.Tool + ": " + cmp.Or(input.Command, input.FilePath, input.URL, string(request.Input)))
	}
	request.Options = []schema.Option{
		{ID: "allow", Label: allow, Decision: schema.DecisionAllow},
		{ID: "deny", Label: deny, Decision: schema.DecisionDeny},
	}
	return request
}

// oneLine shows line breaks, since in a command they separate commands.
func oneLine(text string) string {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", " ⏎ ")
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return schema.Clip(strings.Join(words, " "), maxSummarySize)
}

func (a *agent) asked(id string, request permissionRequest) {
	if request.Subtype != "can_use_tool" {
		a.respond(controlResponse{Subtype: "error", RequestID: id, Error: "unsupported request"})
		return
	}
	a.approvals[id] = request
	a.emit(harness.ApprovalAsked{Ref: id, Request: request.describe()})
}

func (a *agent) withdrawn(id string) {
	if _, open := a.approvals[id]; open {
		delete(a.approvals, id)
		a.emit(harness.ApprovalWithdrawn{Ref: id})
	}
}

type permission struct {
	Behavior     string         `json:"behavior"`
	Message      string         `json:"message,omitempty"`
	UpdatedInput *answeredInput `json:"updatedInput,omitempty"`
}

// answeredInput is the question tool's input, with answers by the questions' text.
type answeredInput struct {
	Questions json.RawMessage   `json:"questions"`
	Answers   map[string]string `json:"answers"`
}

func (a *agent) answer(answer harness.Answer) <-chan error {
	request, open := a.approvals[answer.Ref]
	if !open {
		return settled(nil)
	}
	delete(a.approvals, answer.Ref)
	decision := permission{Behavior: "deny", Message: cmp.Or(answer.Message, "The user denied this request.")}
	if answer.Allow {
		decision = permission{Behavior: "allow"}
	}
	if answer.Allow && request.Tool == questionTool {
		decision.UpdatedInput = request.answered(answer.Answers)
	}
	body, err := json.Marshal(decision)
	if err != nil {
		return settled(err)
	}
	return a.respond(controlResponse{Subtype: "success", RequestID: answer.Ref, Response: body})
}

func (p permissionRequest) answered(answers map[string][]string) *answeredInput {
	var updated answeredInput
	_ = json.Unmarshal(p.Input, &updated)
	updated.Answers = map[string]string{}
	for i, q := range p.input().Questions {
		if given := answers[questionID(i)]; len(given) > 0 {
			updated.Answers[q.Question] = strings.Join(given, ", ")
		}
	}
	return &updated
}

func (a *agent) respond(response controlResponse) <-chan error {
	return a.peer.Write(controlFrame{Type: "control_response", Response: &response})
}
