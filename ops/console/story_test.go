package console_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
)

// startDev runs drover dev with the api agent, and returns the link that it prints.
func startDev(t *testing.T, scripted *model.Server) string {
	programs.Bubblewrap(t)
	home := t.TempDir()
	dev := exec.Command(testenv.Binary(t), "dev", "--json", "--listen", "127.0.0.1:0", "--drain-timeout", "1s")
	dev.Env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + home, "DROVER_NETWORK=none",
		"OPENAI_BASE_URL=" + scripted.URL + "/v1", "OPENAI_API_KEY=" + model.Key, "OPENAI_MODEL=" + model.ListedModel,
	}
	var log strings.Builder
	dev.Stderr = &log
	output, err := dev.StdoutPipe()
	check(t, err)
	check(t, dev.Start())
	t.Cleanup(func() {
		check(t, dev.Process.Signal(os.Interrupt))
		if err := dev.Wait(); err != nil || t.Failed() {
			t.Errorf("drover dev: %v\n%s", err, &log)
		}
		testenv.AwaitProcesses(t, home, 0)
	})
	var welcome struct{ Console string }
	check(t, json.NewDecoder(output).Decode(&welcome))
	return welcome.Console
}

func TestATurnSurvivesTheKillOfItsWorkerInThePage(t *testing.T) {
	shareChromium(t)
	scripted := model.Start(t)
	link := startDev(t, scripted)
	b := openWindow(t)
	b.open(link)
	b.sees(".empty", "No sessions yet")
	b.until("location.hash === ''")
	b.click("button", "New session")
	b.holds("[name=agent]", "api")
	b.write("[name=title]", "The story")
	b.click("dialog button", "Create")
	b.sees("h1", "The story")

	const first, second = "Première moitié 🐑,", " and the second half."
	b.say(model.Say("I will look.") + model.Shell("echo ran >> witness; cat witness") + model.Say(first) + model.Hold("half") + model.Say(second))
	b.sees(".approval", "echo ran >> witness; cat witness")
	b.sees(".row", "needs approval")
	b.click(".approval button", "Allow")
	b.seesOnly(answers, "I will look.", first)

	// A page that comes in the middle of a message has its start too.
	owner := value[string](b, `shown('.heading .about')[0].innerText.match(/on (\S+)/)[1]`)
	b.click("a", "Workers")
	b.sees(".worker .links", "The story")
	pid, err := strconv.Atoi(value[string](b, `shown('.worker').find((card) => card.querySelector('h2').innerText === %s).innerText.match(/pid (\d+)/)[1]`, owner))
	check(t, err)
	b.click(".row", "The story")
	b.seesOnly(answers, "I will look.", first)

	b.until(`(new MutationObserver(() => {
		window.doubled ||= shown(%s).map((node) => node.textContent).join().split(%s).length > 2;
	}).observe(document.body, {subtree: true, childList: true}), true)`, answers, first)
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	b.sees(".callout", "Recovered after the loss of worker "+owner)
	b.sees(".callout", "was cut short")
	scripted.Release("half")

	finished := func() {
		t.Helper()
		b.sees(status, "idle")
		b.seesOnly(answers, "I will look.", first+second)
		b.seesOnly(".draft, .approval")
		b.seesOnly(".tool .name", "sys_os_shell")
		b.click(".tool summary", "")
		b.seesOnly(".tool .output pre", "ran")
	}
	finished()
	b.until("window.doubled === false")
	b.look("recovered")
	b.do(chromedp.Reload())
	finished()
}
