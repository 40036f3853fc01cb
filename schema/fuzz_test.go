package schema

import (
	"testing"
	"unicode/utf8"
)

func FuzzCommand(f *testing.F) {
	f.Add("message", `{"id":"k","agent":"a","text":"hi","timeout":1.5,"metadata":{"n":[1]},"labels":{"k":"v"},"workspace":{"git":"https://git.example/a","ref":"main"}}`)
	f.Add("message", `{"content":[{"type":"input_text","text":"a"},{"type":"input_file","name":"f","data":"aGk="}],"if_busy":"steer"}`)
	f.Add("create", `{"agent":"a","args":["-x"],"ttl":60,"workspace":{"path":"/srv","exclude":["*.o"]}}`)
	f.Add("update", `{"title":null,"labels":{},"hidden":true}`)
	f.Add("approval", `{"request":"req-1","decision":"allow","answers":{"q":["a"]}}`)
	f.Add("terminal_transfer", `{"name":"shell","key":"main","to":"s2"}`)
	f.Add("signal", `{"name":"ci","payload":{}}`)
	f.Add("model_change", `{"model":null}`)
	f.Add("stop", ``)
	f.Fuzz(func(t *testing.T, name, body string) {
		request := ParseCommand(CommandName(name), []byte(body))
		if (request.Command == nil) == (request.Error == nil) {
			t.Fatalf("got %+v", request)
		}
		if request.Error != nil {
			if code := request.Error.Code; code != CodeInvalid && code != CodeTooLarge && code != CodeUnsupported || len(request.Error.Message) > maxErrorSize {
				t.Fatalf("got %v", request.Error)
			}
			return
		}
		// The log must be able to hold it, and the Go client to send it.
		again, err := Encode(request.Command)
		if err != nil || !utf8.Valid(again) {
			t.Fatalf("it is encoded as %q: %v", again, err)
		}
		if err := ParseCommand(request.Name, again).Error; err != nil && err.Code != CodeTooLarge {
			t.Fatalf("%s is refused: %v", again, err)
		}
	})
}
