package gateway

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
)

type viewer struct {
	t    *testing.T
	conn *websocket.Conn
}

func (r rig) view(terminal, view string) viewer {
	r.t.Helper()
	ticket := as[schema.Ticket](r.post("/v1/tickets", "").is(201)).Ticket
	url := fmt.Sprintf("%s/v1/sessions/s/terminals/%s?view=%s&ticket=%s", r.url, terminal, view, ticket)
	conn, _, err := websocket.Dial(testenv.Context(r.t), url, &websocket.DialOptions{HTTPClient: r.http})
	check(r.t, err)
	r.t.Cleanup(func() { _ = conn.CloseNow() })
	return viewer{r.t, conn}
}

func (v viewer) send(kind websocket.MessageType, text string) {
	check(v.t, v.conn.Write(testenv.Context(v.t), kind, []byte(text)))
}

// until reads up to a text, which may span binary messages. It returns the last notice.
func (v viewer) until(text string) (notice schema.Notice) {
	v.t.Helper()
	for all := ""; !strings.Contains(all, text); {
		kind, data, err := v.conn.Read(testenv.Context(v.t))
		if all += string(data); err != nil {
			v.t.Fatalf("%v before %q, after %.2000q", err, text, all)
		}
		if kind == websocket.MessageText {
			notice = schema.Notice{}
			check(v.t, fits(components+"http.notice", data))
			check(v.t, json.Unmarshal(data, &notice))
		}
	}
	return notice
}

func (v viewer) closesWith(code schema.Code) {
	v.t.Helper()
	v.until(string(code))
	_, _, err := v.conn.Read(testenv.Context(v.t))
	equal(v.t, websocket.CloseStatus(err), websocket.StatusNormalClosure)
}

func TestATerminalIsWatchedAsBytesOrCellsAndOnlyAWriterTypes(t *testing.T) {
	r := newRig(t, quickHeartbeat).withWorker()
	r.post("s/create", `{"agent":"shell"}`).is(202)
	opened := as[schema.Event](r.post("s/terminal_open?wait=result", `{"name":"shell"}`).is(200)).Resource
	equal(t, opened.Link, "/sessions/s?terminal=terminal_shell_main")
	r.view("terminal_other_main", "").closesWith(schema.CodeUnknownTerminal)

	typist := r.view(opened.ID, "bytes")
	equal(t, typist.until(`"screen"`).Size, schema.Size{Rows: schema.DefaultRows, Cols: schema.DefaultCols})
	typist.send(websocket.MessageText, "ls\r")
	typist.until("keys go in binary")
	typist.send(websocket.MessageText, `{"rows":10,"cols":50}`)
	typist.send(websocket.MessageBinary, `printf '\e[H\e[2J\e[1;31mred\e[0m \e[48;2;1;2;3m\344\270\226x\e[0m\n\e[?1h'; stty size; read`+"\r")
	typist.until("10 50")

	watcher := r.as(reader).view(opened.ID, "cells")
	screen := watcher.until("10 50")
	tinted := schema.Style{Background: "#010203"}
	if want := []schema.Run{
		{Text: "red", Width: 3, Style: schema.Style{Foreground: "1", Bold: true}}, {Text: " ", Width: 1},
		{Text: "世", Width: 2, Style: tinted}, {Text: "x", Width: 1, Style: tinted},
	}; !slices.Equal(screen.Cells.Lines[0], want) || len(screen.Cells.Lines) != 10 || !screen.Cells.ApplicationKeys {
		t.Errorf("the screen is %+v", screen.Cells)
	}
	watcher.send(websocket.MessageBinary, "from the watcher")
	watcher.until("forbidden")
	typist.send(websocket.MessageBinary, "typed")
	equal(t, *watcher.until(`"text":"typed"`).Cells.Cursor, schema.Cursor{Row: 2, Col: 5})

	r.writeTokens("# nobody")
	watcher.closesWith(schema.CodeUnauthorized)
	stopping := r.another()
	last := stopping.view(opened.ID, "")
	last.until("typed")
	go stopping.stop()
	last.closesWith(schema.CodeNotReady)
	r.post("s/terminal_close", `{"name":"shell"}`).is(202)
	typist.closesWith(schema.CodeTerminalExited)
}
