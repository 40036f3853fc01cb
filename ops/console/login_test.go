package console_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/drover/drover/ops/console"
	"github.com/drover/drover/ops/gateway"
	"github.com/drover/drover/schema"
)

func TestPagesComeUnderAStrictPolicy(t *testing.T) {
	for path, want := range map[string]int{"/": 200, "/workers": 200, "/sessions/s": 200, "/assets/main.js": 200, "/assets/none.js": 404, "/assets/": 404, "/other": 404} {
		answer := httptest.NewRecorder()
		console.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		policy := answer.Header().Get("Content-Security-Policy")
		if answer.Code != want || strings.Contains(policy, "unsafe") || !strings.Contains(policy, "frame-ancestors 'none'; require-trusted-types-for 'script'") {
			t.Errorf("%s gives %d under %q", path, answer.Code, policy)
		}
	}
}

func TestALoginAllowsWhatItsTokenDoes(t *testing.T) {
	r := start(t)
	r.create("s", schema.Settings{Agent: "api"}).Say("[[sh true]]")
	signIn := func(secret string) {
		t.Helper()
		r.focused("[name=token]")
		r.until(`(document.activeElement.select(), true)`)
		r.press(secret + "\r")
	}

	r.visit("/sessions/s", "a-token-of-another-gateway")
	r.sees(".problem", "That link has expired")
	r.sees("form", "drover console")
	signIn("wrong")
	r.sees(".problem", "not valid")
	signIn(readToken)
	r.sees(".approval", "true")
	r.sees(".scope", "read only")
	r.seesOnly(".primary, .composer, .session .actions button")
	r.until(`!JSON.stringify([{...localStorage}, {...sessionStorage}, location.href]).includes(%s)`, readToken)
	r.until(`Math.round((Date.parse(JSON.parse(localStorage['drover.ticket']).expires_at) - Date.now()) / 3600e3) === 12`)

	r.click("button", "Sign out")
	signIn(prefixToken)
	r.sees(".empty", `begin with "team-"`)
	r.sees(".list", "No sessions yet")
	r.click("button", "New session")
	r.write("[name=agent]", "shell")
	r.click("dialog button", "Create")
	r.say("echo hello")
	r.seesOnly(answers, "hello")
	r.sees("h1", "team-")
	r.sees(".connection", "Live")

	// A ticket that ends leads to the form, and the text in the box waits.
	r.write(messageBox, "unsent")
	r.detour.Store(new(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		request.Header.Del("Authorization")
		r.gateway.ServeHTTP(w, request)
	})))
	r.sees("h1", "Sign in")
	r.detour.Store(nil)
	signIn(token)
	r.holds(messageBox, "unsent")
}

func TestATabWithAnOldTicketTakesUpANewerLogin(t *testing.T) {
	r := start(t)
	r.visit("/", readToken)
	r.sees(".scope", "read only")
	old := value[string](r.browser, "JSON.parse(localStorage['drover.ticket']).ticket")
	other := openWindow(t)
	other.open(r.server.URL + gateway.Link("", token))
	other.sees("button", "New session")

	r.detour.Store(new(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") == "Bearer "+old {
			request.Header.Del("Authorization")
		}
		r.gateway.ServeHTTP(w, request)
	})))
	r.sees("button", "New session")
}
