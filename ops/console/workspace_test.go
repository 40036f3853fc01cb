package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
)

func TestFilesAndTheDiffFollowTheWork(t *testing.T) {
	r := start(t)
	r.git.Commit("main", map[string]string{"src/a file.txt": "one\n-- two\nthree\n", "gone": "x\n"})
	r.visit("/", token)
	r.click("button", "New session")
	r.focused("[name=agent]")
	r.press("s")
	r.seesOnly("dialog label > span", "Agent", "Title", "Git repository")
	r.write("[name=git]", r.git.URL)
	r.click("dialog button", "Create")
	r.say("true")
	r.sees(".ending", "exit status 0")
	r.click("[role=tab]", "Diff")
	r.sees(".empty", "No changes")

	session := r.Session(value[string](r.browser, "location.pathname.split('/').at(-1)"), "shell")
	session.Turn(`printf 'caf\351\n' >latin1`)
	r.sees(".change .added", "+caf\ufffd")
	session.Turn("mkdir .GIT; touch .GIT/refused")
	r.sees(".omitted li", ".GIT/refused: git cannot store it")
	session.Turn(`rm -r latin1 .GIT; sed -i 's/-- two/<b>2<\/b>/' 'src/a file.txt'; rm gone; printf '\0\1' > '<i>bin'; printf %600000s > .git/large`)
	r.seesOnly(".change .name", "<i>bin", "gone", "src/a file.txt")
	r.seesOnly(".change .tag", "binary", "deleted")
	r.seesOnly(".change:last-child :is(.added, .removed) span", "2", "", "--- two", "", "2", "+<b>2</b>")

	r.click("[role=tab]", "Files")
	r.seesOnly(".entry .name", ".git", "src", "<i>bin")
	r.click(".entry", "<i>bin")
	r.sees(".empty", "A binary file")
	r.click(".crumbs button", "workspace")
	r.click(".entry", ".git")
	r.click(".entry", "large")
	r.sees(".view .hint", "The first 512.0 KiB of 585.9 KiB")
	r.click(".crumbs button", "workspace")
	r.click(".entry", "src")
	r.click(".entry", "a file.txt")
	r.seesOnly(".source pre", "1\n2\n3", "one\n<b>2</b>\nthree")
	r.look("file")
}

func TestATerminalsLinkOpensItWithoutResizingIt(t *testing.T) {
	r := start(t)
	session := r.create("s", schema.Settings{Agent: "shell"})
	session.Do(&schema.TerminalOpen{TerminalName: schema.TerminalName{Terminal: "shell"}}, schema.OutcomeApplied)
	opened := session.Do(&schema.TerminalOpen{TerminalName: schema.TerminalName{Terminal: "shell", Key: "second"}, Size: schema.Size{Rows: 20, Cols: 70}}, schema.OutcomeApplied)
	r.visit(opened.Resource.Link, token)
	r.seesOnly(".toolbar [aria-pressed=true]", "shell:second")
	r.sees(".screen", "$")
	r.click(".frame", "")
	r.press("stty sizx" + kb.Backspace + "e\r")
	r.sees(".cells", "20 70")

	r.until(`(() => {
		const clipboardData = new DataTransfer();
		clipboardData.setData('text/plain', %s);
		return !document.activeElement.dispatchEvent(new ClipboardEvent('paste', {clipboardData, cancelable: true}));
	})()`, `printf '\e[1;31m<b>%s</b>\e[m 羊\n' red`+"\x1b")
	r.press("\r")
	r.seesOnly(".cells .bold", "<b>red</b>")
	r.until(`getComputedStyle(shown('.cells .bold')[0]).color !== getComputedStyle(shown('.screen')[0]).color`)
	r.press("echo asleep$?; sleep 600\r")
	r.sees(".cells", "asleep0")
	r.press("c", chromedp.ModifierCtrl)
	r.sees(".cells", "^C")

	r.click("button", "Fit to window")
	r.until(`shown('.cells').length > 20 && shown('.frame').every((frame) => frame.scrollHeight <= frame.clientHeight && frame.scrollWidth <= frame.clientWidth)`)
	r.click(".frame", "")
	r.press("exit 3\r")
	r.sees(".empty", "shell:second exited with status 3")
}

func TestKeysAreDroppedWhileTheTerminalSaysSo(t *testing.T) {
	r := start(t)
	opened := r.create("s", schema.Settings{Agent: "shell"}).Do(&schema.TerminalOpen{TerminalName: schema.TerminalName{Terminal: "shell"}}, schema.OutcomeApplied)
	r.visit(opened.Resource.Link, token)
	r.sees(".screen", "$")
	r.until(`(() => {
		const {send} = WebSocket.prototype;
		return WebSocket.prototype.send = function (data) { send.call(window.socket = this, data); };
	})()`)
	r.click(".frame", "")
	r.press("echo a")
	r.sees(".cells", "echo a")
	r.until(`socket.dispatchEvent(new MessageEvent('message', {data: '{"type":"away"}'}))`)
	r.sees("main", "Keys are dropped")
	r.press("dropped")

	terminal, err := r.Client.Terminal("s", opened.Resource.ID)
	check(t, err)
	check(t, terminal.Type(testenv.Context(t), []byte("b")))
	r.sees(".cells", "echo ab")
	r.press("c")
	r.sees(".cells", "echo abc")
}

func TestTheKeyboardIsEnough(t *testing.T) {
	r := start(t)
	r.create("older", schema.Settings{Agent: "shell"})
	r.visit("/", token)
	r.sees(".row", "older")
	r.press("n")
	r.focused("[name=agent]")
	r.press("\tBy keys\r")
	r.focused(messageBox)
	r.press("[[sh echo hi]]\r")
	r.sees(".approval", "echo hi")
	r.press(kb.Escape + "a")
	r.focused(".approval")
	r.press("\t")
	r.focused(".approval .primary")
	r.press("\r")
	r.seesOnly(answers, "done: hi")
	r.focused(messageBox)

	r.press(kb.Escape + "2" + kb.ArrowRight)
	r.seesOnly("[aria-selected=true]", "Terminal")
	r.sees("button", "Open shell")
	r.press("\t\r")
	r.focused(".screen textarea")
	r.sees(".screen", "$")
	r.press("ech\t$((6*7))\r")
	r.sees(".cells", "42")
	r.press("]", chromedp.ModifierCtrl)
	r.focused(".frame")

	r.press("/old" + kb.ArrowDown + "\r")
	r.seesOnly("h1", "older")
	r.focused(messageBox)
	r.press(kb.Escape + "w")
	r.sees(".worker", "alder")
}
