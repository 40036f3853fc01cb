package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestABadCommandIsRefusedByName(t *testing.T) {
	long := strings.Repeat("x", 5000)
	labels := make([]string, MaxLabels+1)
	for i := range labels {
		labels[i] = fmt.Sprintf(`"k%d":"v"`, i)
	}
	for _, c := range []struct {
		name  CommandName
		body  string
		code  Code
		names string
	}{
		{"stop", `null`, CodeInvalid, "JSON object"},
		{"stop", `{} {}`, CodeInvalid, "text follows"},
		{"stop", `{"id":"a b"}`, CodeInvalid, "id"},
		{"stop", `{"ID":"k"}`, CodeInvalid, `unknown field "ID"`},
		{"stop", `{"id":7}`, CodeInvalid, `"id" must be a string`},
		{"stop", `{"actor":"` + long + `"}`, CodeTooLarge, "actor"},
		{"message", `{}`, CodeInvalid, `"text" or "content"`},
		{"message", `{"text":"a","content":[{"type":"input_text","text":"b"}]}`, CodeInvalid, `"text" or "content"`},
		{"message", `{"content":[{"type":"poem"}]}`, CodeInvalid, "poem"},
		{"message", `{"text":"a","if_busy":"wait"}`, CodeInvalid, "if_busy"},
		{"message", `{"text":"a","timeout":"5s"}`, CodeInvalid, `"timeout" must be a number`},
		{"message", `{"text":"a","timeout":-1}`, CodeInvalid, "timeout"},
		{"message", `{"text":"a","timeout":1e300}`, CodeInvalid, "timeout"},
		{"message", `{"text":"a","metadata":"` + long + `"}`, CodeTooLarge, "metadata"},
		{"create", `{"agent":"a","model":"--help"}`, CodeInvalid, "model"},
		{"create", `{"agent":"a","labels":{"k":1}}`, CodeInvalid, `"labels" must be`},
		{"create", `{"agent":"a","labels":{"k":"` + long + `"}}`, CodeTooLarge, "labels.k"},
		{"create", `{"agent":"a","labels":{` + strings.Join(labels, ",") + `}}`, CodeTooLarge, "33 entries"},
		{"create", `{"agent":"a","workspace":{"path":"relative"}}`, CodeInvalid, "workspace.path"},
		{"create", `{"agent":"a","workspace":{"exclude":["["]}}`, CodeInvalid, "workspace.exclude"},
		{"create", `{"agent":"a","workspace":{"branch":"x"}}`, CodeInvalid, "branch"},
		{"create", `{"agent":"a","workspace":{"git":"/srv/app"}}`, CodeInvalid, "not a path"},
		{"create", `{"agent":"a","workspace":{"git":"file://host/srv/app"}}`, CodeInvalid, "not a path"},
		{"create", `{"agent":"a","workspace":{"git":"git@git.example:app"}}`, CodeInvalid, "SSH"},
		{"create", `{"agent":"a","workspace":{"git":"https://me:pw@git.example/app"}}`, CodeInvalid, "password"},
		{"create", `{"agent":"a","workspace":{"git":"https://git.example/app","ref":"--orphan"}}`, CodeInvalid, "workspace.ref"},
		{"create", `{"agent":"a","workspace":{"git":"https://git.example/app","ref":"a:b"}}`, CodeInvalid, "workspace.ref"},
		{"create", `{"agent":"a","workspace":{"git":"https://git.example/app","path":"/srv"}}`, CodeInvalid, "either"},
		{"create", `{"agent":"a","workspace":{"ref":"main"}}`, CodeInvalid, "needs"},
		{"create", `{"agent":"a","budget":{"usd":-1}}`, CodeInvalid, "budget"},
		{"update", `{"budget":{"usd":-1}}`, CodeInvalid, "budget"},
		{"model_change", `{}`, CodeInvalid, `"model" is required`},
		{"model_change", `{"model":""}`, CodeInvalid, "empty"},
		{"effort_change", `{"effort":"a\nb"}`, CodeInvalid, "effort"},
		{"plan_mode_change", `{"enabled":"yes"}`, CodeInvalid, "true or false"},
		{"approval", `{"request":"r"}`, CodeInvalid, "decision"},
		{"approval", `{"request":"r","decision":"expired"}`, CodeInvalid, "decision"},
	} {
		request := ParseCommand(c.name, []byte(c.body))
		if err := request.Error; err == nil || request.Command != nil || err.Code != c.code || !strings.Contains(err.Message, c.names) {
			t.Errorf("%s %.60s gave %v, want %s naming %s", c.name, c.body, err, c.code, c.names)
		}
	}
}

func TestTheSenderOfABadCommandIsStillKnown(t *testing.T) {
	if got := ParseCommand("dance", []byte(`{"id":"k","actor":"bot","steps":3}`)).Header; got != (Header{"k", "bot"}) {
		t.Fatalf("got %+v", got)
	}
}

func TestCommandsAreComparedAsParsedJSON(t *testing.T) {
	digest := func(name CommandName, body string) string { return ParseCommand(name, []byte(body)).Digest }
	first := digest("message", `{"text":"é","timeout":10}`)
	if first == "" || first != digest("message", "{\r\n \"timeout\": 1e1, \"text\": \"\\u00e9\"\r\n}\r\n") {
		t.Error("spelling changed the digest")
	}
	if first == digest("message", `{"text":"e","timeout":10}`) || digest("stop", ``) == digest("clear", ``) {
		t.Error("different commands have one digest")
	}
}

func TestLargeValuesGoToBlobsAndComeBack(t *testing.T) {
	large := strings.Repeat("é", MaxInlineSize)
	build := func() Event {
		return Event{
			Text: large, Content: TextContent(large), Item: &Item{Text: large, Arguments: large, Output: "small"},
			ApprovalRequest: ApprovalRequest{Input: json.RawMessage(`{"k":"` + large + `"}`), Questions: []Question{{Text: large}}},
		}
	}
	event, blobs := build(), map[string][]byte{}
	for range 2 {
		if err := event.Spill(func(data []byte) (Blob, error) {
			blob := Blob{ID: fmt.Sprint(len(blobs))}
			blobs[blob.ID] = data
			return blob, nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	if data, _ := Encode(event); len(blobs) != 6 || len(data) > MaxInlineSize || !strings.HasSuffix(event.Text, "é…\n[preview of 131072 bytes]") {
		t.Fatalf("%d blobs leave %d bytes", len(blobs), len(data))
	}
	if err := event.Resolve(func(blob Blob) ([]byte, error) { return blobs[blob.ID], nil }); err != nil || !reflect.DeepEqual(event, build()) {
		t.Fatalf("the event came back changed: %v", err)
	}
}

func TestAnEndingAlwaysHasTextAndUsage(t *testing.T) {
	data, _ := Encode(Event{Type: EventResponseCancelled, Item: &Item{Type: ItemCallOutput}})
	for _, field := range []string{`"text":""`, `"usage":[]`, `"output":""`, `"is_error":false`} {
		if !strings.Contains(string(data), field) {
			t.Errorf("%s lacks %s", data, field)
		}
	}
}

func TestASumWithAnUnknownCostIsUnknown(t *testing.T) {
	known := []Usage{{Model: "a", InputTokens: 1, CostUSD: new(0.5)}, {Model: "b", CostUSD: new(1.0)}}
	sum := SumUsage(known, []Usage{{Model: "a", InputTokens: 2, CostUSD: new(0.25)}, {Model: "b"}})
	if sum[0].InputTokens != 3 || *sum[0].CostUSD != 0.75 || sum[1].CostUSD != nil || *known[0].CostUSD != 0.5 {
		t.Fatalf("got %+v from %+v", sum, known)
	}
}
