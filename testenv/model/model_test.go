package model

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestDirectivesCarryAnyText(t *testing.T) {
	for _, text := range []string{"plain", " spaced\n", `"quoted"`, "a]]b", "ends]", Say("nested"), "é\x1b"} {
		if got := parse("before " + Say(text) + " after"); !slices.Equal(got, []step{{verbSay, text}}) {
			t.Errorf("Say(%q) parsed as %q", text, got)
		}
	}
}

func TestScriptAdvancesWithTheConversation(t *testing.T) {
	script := entry{entryPrompt, Say("a") + Shell("one") + Shell("two")}
	call, result := entry{entryCall, "Bash"}, entry{entryResult, "out"}
	for name, test := range map[string]struct {
		given conversation
		want  []step
	}{
		"echo":             {conversation{{entryPrompt, "hi"}, {entryContext, Say("not a steer")}}, []step{{verbSay, "hi"}}},
		"first call":       {conversation{script}, []step{{verbSay, "a"}, {verbShell, "one"}}},
		"second call":      {conversation{script, call, result, {entryContext, "note"}}, []step{{verbShell, "two"}}},
		"end":              {conversation{script, call, result, call, result}, []step{{verbSay, "done: out"}}},
		"steered":          {conversation{script, call, result, {entryContext, Say("b")}}, []step{{verbSay, "b"}}},
		"woken":            {conversation{script, {entryAnswer, "a"}, {entryContext, "a task ended"}}, []step{{verbSay, "noted"}}},
		"after a cut turn": {conversation{script, call, result, {entryPrompt, "next"}}, []step{{verbSay, "next"}}},
	} {
		if got := test.given.next(); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func post(t *testing.T, server *Server, key, model, prompt string) (int, string, error) {
	body := encode(object{"model": model, "stream": true, "messages": []object{{"role": "user", "content": prompt}}})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/v1/messages", bytes.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return response.StatusCode, string(answer), err
}

func TestRefusals(t *testing.T) {
	server := Start(t)
	for _, test := range []struct {
		key, model, prompt string
		status             int
		want               string
	}{
		{"wrong", "m", "hi", 401, "invalid key"},
		{Key, "nope-1", "hi", 404, "nope-1"},
		{Key, "m", Fail(529), 529, "overloaded_error"},
		{Key, "m", Overflow(), 400, "too long"},
		{Key, "m", "[[shout hi]]", 400, "shout"},
	} {
		status, answer, err := post(t, server, test.key, test.model, test.prompt)
		if err != nil || status != test.status || !strings.Contains(answer, test.want) {
			t.Errorf("%+v: got %d %s, %v", test, status, answer, err)
		}
	}
	if requests := server.Requests(); requests[0].Auth != AuthNone || requests[1].Auth != AuthBearer {
		t.Errorf("recorded %+v", requests)
	}
}

func TestCutStreamPassesTheSecondTime(t *testing.T) {
	server := Start(t)
	script := Say("a") + Cut() + Say("b")
	if _, answer, err := post(t, server, Key, "m", script); err == nil {
		t.Errorf("the first answer was whole: %s", answer)
	}
	if _, answer, err := post(t, server, Key, "m", script); err != nil || !strings.Contains(answer, "message_stop") {
		t.Errorf("the second answer: %s, %v", answer, err)
	}
}

func TestGateHoldsTheAnswer(t *testing.T) {
	server := Start(t)
	answered := make(chan string, 1)
	go func() {
		_, answer, _ := post(t, server, Key, "m", Say("a")+Hold("g")+Say("b"))
		answered <- answer
	}()
	server.Await(t, "g")
	if len(answered) > 0 {
		t.Fatal("answered through a closed gate")
	}
	server.Release("g")
	if answer := <-answered; !strings.Contains(answer, `"text":"b"`) {
		t.Errorf("got %s", answer)
	}
}
