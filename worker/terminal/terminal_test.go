package terminal_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker/sandbox"
	"github.com/drover/drover/worker/terminal"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, script string) *terminal.Terminal {
	t.Helper()
	t.Parallel()
	programs.Bubblewrap(t)
	box, err := sandbox.Start(t.Context(), sandbox.Policy{Isolated: true, Home: t.TempDir(), Workspace: t.TempDir(), KillGrace: 50 * time.Millisecond})
	check(t, err)
	t.Cleanup(func() { check(t, box.Close()) })
	started, err := terminal.Start(box, sandbox.Command{Args: []string{"bash", "-c", script}}, schema.Size{})
	check(t, err)
	t.Cleanup(func() { check(t, started.Close(0)) })
	return started
}

func awaitText(t *testing.T, shown *terminal.Terminal, text string) {
	t.Helper()
	for ctx := testenv.Context(t); ; {
		changed := shown.Changed()
		if strings.Contains(shown.Text(), text) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			t.Fatalf("%q is not on the screen:\n%s", text, shown.Text())
		}
	}
}

func TestAProgramDoesNotWaitForAFollowerThatTakesNothing(t *testing.T) {
	flood := start(t, `printf "%0540000d\n" 0; seq 199999 200000; exit 7`)
	testenv.Receive(t, flood.Done())
	if exit := flood.Exit(); *exit.Code != 7 || exit.Reason != schema.ExitOwn || !strings.HasSuffix(exit.Output, "\n199999\n200000") {
		t.Errorf("the exit is %+v", exit)
	}
	at, data, err := flood.Next(t.Context())
	check(t, err)
	if end, _ := flood.Position(); at.Offset == 0 || at.Offset+uint64(len(data)) != end.Offset || !strings.HasSuffix(string(data), "200000\r\n") {
		t.Errorf("the follower got %d bytes at %d, of %d", len(data), at.Offset, end.Offset)
	}
	if _, _, err := flood.Next(t.Context()); !errors.Is(err, terminal.ErrExited) {
		t.Errorf("after the last output comes %v", err)
	}
}

func TestAProgramIsAnsweredWithNobodyWatching(t *testing.T) {
	asker := start(t, `stty -echo; printf 'ab\e[6n'; read -r -d R at; echo " at ${at#*[}"`)
	testenv.Receive(t, asker.Done())
	if got := asker.Exit().Output; got != "ab at 1;3" {
		t.Errorf("the screen is %q", got)
	}
}

func TestAProgramThatAsksAndNeverReadsHoldsUpNothing(t *testing.T) {
	deaf := start(t, `trap '' HUP; stty raw -echo; printf '\e[c\e[6n%.0s' {1..10000}; echo asked; exec sleep 300`)
	awaitText(t, deaf, "asked")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := deaf.Type(ctx, strings.Repeat("x", 1<<20)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("typing gave %v", err)
	}
	stuck := make(chan error)
	go func() { stuck <- deaf.Type(t.Context(), strings.Repeat("x", 1<<20)) }()
	check(t, deaf.Close(10*time.Millisecond))
	if err, exit := testenv.Receive(t, stuck), deaf.Exit(); !errors.Is(err, terminal.ErrExited) || exit.Reason != schema.ExitClosed || *exit.Code != 137 {
		t.Errorf("typing gave %v, and the exit is %+v", err, exit)
	}
}

func TestTypistsTakeTurns(t *testing.T) {
	const typists, each = 4, 50000
	reader := start(t, fmt.Sprintf(`stty raw -echo; echo ready; echo "<$(head -c %d | tr -s a-z | wc -c)>"`, typists*each))
	awaitText(t, reader, "ready")
	var all sync.WaitGroup
	for i := range typists {
		all.Go(func() {
			keyboard, err := reader.Hold(t.Context())
			for half := 0; half < 2 && err == nil; half++ {
				err = keyboard.Type(t.Context(), strings.Repeat(string(rune('a'+i)), each/2))
			}
			if err != nil {
				t.Error(err)
				return
			}
			keyboard.Release()
		})
	}
	all.Wait()
	awaitText(t, reader, fmt.Sprintf("<%d>", typists))
}

func TestATerminalEndsThoughItsProgramLeftAWriterBehind(t *testing.T) {
	parent := start(t, `trap '' HUP; (while sleep 0.01; do echo late; done) & exit 0`)
	testenv.Receive(t, parent.Done())
	if exit := parent.Exit(); *exit.Code != 0 {
		t.Errorf("the exit is %+v", exit)
	}
}
