package schema

import (
	"strings"
	"testing"
)

func TestACommandWithADuplicateKeyIsRefusedAndItsSenderIsKnown(t *testing.T) {
	for fields, key := range map[string]string{
		`"text":"a","text":"b"`:                                   "text",
		`"text":"a","\u0074ext":"b"`:                              "text",
		`"text":"a","labels":{"team":"x","team":"y"}`:             "team",
		`"text":"a","metadata":[{"n":1,"n":2}]`:                   "n",
		`"text":"a","workspace":{"path":"/a","PATH":"/b"}`:        "path",
		`"content":[{"type":"input_text","text":"a","Text":"b"}]`: "text",
	} {
		request := ParseCommand(CommandMessage, []byte(`{"id":"k",`+fields+`}`))
		if request.Error == nil || !strings.Contains(request.Error.Message, `duplicate key "`+key+`"`) || request.ID != "k" {
			t.Errorf("%s gave %v for the id %q", fields, request.Error, request.ID)
		}
	}
}

func TestKeysMayRepeatInOtherObjectsAndFreeKeysMayDifferInCase(t *testing.T) {
	body := `{"text":"text","labels":{"text":"a","Text":"a"},"metadata":{"n":[{"n":1},{"n":1,"N":1},"n","n"]}}`
	if err := ParseCommand(CommandMessage, []byte(body)).Error; err != nil {
		t.Fatal(err)
	}
}
