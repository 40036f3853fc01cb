package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
)

const (
	// typeTimeout is how long keys may wait for a terminal before they are given up.
	typeTimeout = 10 * time.Second
	// noticeTime is how long a passing notice stays.
	noticeTime = 3 * time.Second
)

var errDetached = errors.New("detached")

// attachment is one use of drover attach.
type attachment struct {
	*link
	session, agent string
	readOnly       bool
	detachKey      controlKey

	name     schema.TerminalName
	terminal bus.Terminal
	seat     *seat
	// absent says that the terminal has ended, or that its worker does not answer.
	absent atomic.Bool
	// reopen has a token once the person has asked for a closed screen to be opened.
	reopen chan struct{}
}

func attachCommand(out *printer) *cobra.Command {
	a := &attachment{detachKey: ']' & 0x1f, reopen: make(chan struct{}, 1)}
	command := &cobra.Command{
		Use:   "attach SESSION [TERMINAL]",
		Short: "Watch a session's terminal and type into it",
		Long: "Watch a session's terminal and type into it, opening it if need be. By default that is the agent's own\n" +
			"screen, or a line-by-line chat if the agent has none.\n" + terminalUsage,
		Example: "  drover attach s1\n  drover attach s1 shell\n  drover attach s1 shell:logs --read-only",
		Args:    arguments(1, 2),
	}
	flags := command.Flags()
	flags.StringVar(&a.agent, "agent", "", "make the session with the agent of this `name`, if it is new")
	flags.BoolVar(&a.readOnly, "read-only", false, "only watch: open nothing, type nothing and leave the size")
	flags.Var(parsed(&a.detachKey, "key", a.detachKey.String(), parseControlKey), "detach-key", "the key that leaves the terminal running")
	return clientCommand(out, command, func(l *link, args []string) error {
		a.link, a.session = l, args[0]
		if err := a.run(args); !errors.Is(err, errDetached) {
			return err
		}
		return nil
	})
}

// controlKey is the byte that Ctrl and a key send.
type controlKey byte

func (k controlKey) String() string { return "Ctrl-" + string(rune(k|0x40)) }

func parseControlKey(text string) (controlKey, error) {
	key, found := strings.CutPrefix(strings.ToUpper(text), "CTRL-")
	// The others are Backspace, Tab, Enter and Escape.
	if !found || len(key) != 1 || key[0] < '@' || key[0] > '_' || strings.ContainsAny(key, "HIJM[") {
		return 0, errors.New(`must be Ctrl and a letter or one of @\]^_, such as ctrl-q, and not H, I, J or M`)
	}
	return controlKey(key[0] & 0x1f), nil
}

func (a *attachment) run(args []string) error {
	info, err := a.findSession()
	if err == nil {
		a.name, err = a.terminalName(args)
	}
	switch {
	case err != nil:
		return err
	case a.isAgent() && a.lacks(info.Agent, schema.AbilityScreen):
		return runChat(a.link, info, a.readOnly)
	case !a.out.terminal || !term.IsTerminal(int(os.Stdin.Fd())):
		return exitf(exitRejected, "attach needs a terminal as its input and output; drover screen prints what one shows")
	}
	if a.terminal, err = a.Terminal(a.session, a.name.ResourceID()); err != nil {
		return err
	}
	if !a.readOnly {
		// Until it is open, Ctrl-C works as ever.
		if err := a.open(); err != nil {
			return err
		}
	}
	exit, err := a.sit()
	if errors.Is(err, errDetached) {
		a.out.note("detached from %s", a.session)
	}
	if err != nil {
		return err
	}
	// A program that ends at once, or in a flood, leaves no time to ask for its screen.
	if lastLine := exit.Output[strings.LastIndexByte(exit.Output, '\n')+1:]; !strings.HasSuffix(a.seat.lastText, lastLine) {
		a.out.aside(exit.Output)
	}
	if exit.Reason == schema.ExitLost || exit.Reason == schema.ExitOwn && exit.Code != nil && *exit.Code != 0 {
		return exitf(exitFailed, "%s %s", a.name.ResourceID(), describeExit(&exit))
	}
	a.out.note("%s %s", a.name.ResourceID(), describeExit(&exit))
	return nil
}

func (a *attachment) isAgent() bool { return a.name.Terminal == schema.TerminalAgent }

func (a *attachment) findSession() (schema.Info, error) {
	info, err := a.info(a.session)
	if schema.CodeOf(err) != schema.CodeUnknownSession || a.readOnly {
		return info, err
	} else if a.agent == "" {
		return info, exitf(exitRejected, "there is no session %s; give --agent to make it", a.session)
	}
	result, err := a.result(a.ctx, a.session, &schema.Create{Settings: schema.Settings{Agent: a.agent}})
	if err = errors.Join(err, refusal(result)); err != nil {
		return info, err
	}
	return a.info(a.session)
}

// open wakes the session if it is parked, and says what a long wait is for.
func (a *attachment) open() error {
	ctx, cancel := context.WithCancel(a.ctx)
	var telling sync.WaitGroup
	defer telling.Wait()
	defer cancel()
	telling.Go(func() {
		for told := ""; pause(ctx, 2*probeEvery); {
			info, err := a.Info(ctx, a.session)
			if status := describeStatus(info.Status, info.Reason); err == nil && status != told {
				a.out.note("opening %s; the session is %s", a.name.ResourceID(), status)
				told = status
			}
		}
	})
	result, err := a.result(ctx, a.session, &schema.TerminalOpen{TerminalName: a.name, Size: windowSize().Usable()})
	return errors.Join(err, refusal(result))
}

// sit gives the person's terminal over to the session's, and restores it.
func (a *attachment) sit() (exit schema.Exit, err error) {
	if a.seat, err = takeSeat(a.link, a.detachKey); err != nil {
		return exit, err
	}
	defer a.seat.leave()
	var typist sync.WaitGroup
	defer typist.Wait()
	defer a.end(nil)
	typist.Go(a.passKeys)
	for {
		exit, err = a.view()
		switch unopened := schema.CodeOf(err) == schema.CodeUnknownTerminal; {
		case err != nil && !unopened, !a.isAgent(), exit.Reason == schema.ExitTransferred, exit.Reason == schema.ExitOwn && a.seat.hasShown():
			return exit, causeOf(a.ctx, err)
		case a.readOnly:
			err = a.awaitScreen("the agent is not running; waiting for it")
		case exit.Reason == schema.ExitOwn:
			return exit, nil
		case exit.Reason == schema.ExitLost:
			a.seat.notify("the worker was lost; resuming the agent")
			err = a.open()
		default:
			// A stop must hold, and after a restart the screen comes back by itself.
			err = a.awaitScreen("the agent is not running; Enter resumes it")
		}
		if err != nil {
			return exit, causeOf(a.ctx, err)
		}
	}
}

// view shows the terminal until it has ended.
func (a *attachment) view() (exit schema.Exit, err error) {
	defer a.absent.Store(true)
	if !a.readOnly {
		a.claimSize()
	}
	for frame, ended := range a.terminal.View(a.ctx) {
		switch err = ended; {
		case err != nil:
		case frame.Away:
			a.absent.Store(true)
			a.seat.notify("the worker does not answer; waiting")
		default:
			if a.absent.Swap(false) || !a.seat.hasShown() {
				a.seat.mention(a.greeting())
			}
			a.seat.show(frame)
		}
	}
	if schema.CodeOf(err) != schema.CodeTerminalExited {
		return exit, err
	}
	// One that is open again already was closed in between.
	exit.Reason = schema.ExitClosed
	found, err := a.resources(a.session, schema.ResourcesQuery{ID: a.name.ResourceID()})
	if len(found) > 0 && found[0].Exit != nil {
		exit = *found[0].Exit
	}
	return exit, err
}

func (a *attachment) greeting() string {
	if a.readOnly {
		return fmt.Sprintf("watching %s, read-only", a.session)
	}
	return "attached to " + a.session
}

// awaitScreen returns once the agent's screen is open again.
func (a *attachment) awaitScreen(notice string) error {
	if len(a.reopen) > 0 {
		<-a.reopen
	}
	for a.seat.notify(notice); ; {
		found, err := a.resources(a.session, schema.ResourcesQuery{ID: a.name.ResourceID()})
		if len(found) > 0 && found[0].Exit == nil {
			return nil
		} else if schema.CodeOf(err) == schema.CodeUnknownSession {
			return err
		}
		select {
		case <-a.ctx.Done():
			return context.Cause(a.ctx)
		case <-a.reopen:
			a.seat.notify("resuming the agent")
			return a.open()
		case <-time.After(probeEvery):
		}
	}
}

// passKeys never keeps keys for later: what they were meant for may be gone by then.
func (a *attachment) passKeys() {
	for {
		select {
		case <-a.ctx.Done():
			return
		case <-a.seat.resized:
			if a.seat.resize(); !a.readOnly && !a.absent.Load() {
				a.claimSize()
			}
		case keys, attached := <-a.seat.keys:
			if !attached {
				a.end(errDetached)
				return
			}
			a.typeKeys(keys + a.seat.moreKeys())
		}
	}
}

func (a *attachment) typeKeys(keys string) {
	switch {
	case a.readOnly && strings.Contains(keys, "\x03"):
		a.end(errDetached)
	case a.absent.Load():
		if !a.readOnly && strings.Contains(keys, "\r") && len(a.reopen) == 0 {
			a.reopen <- struct{}{}
		}
	case a.readOnly:
		a.seat.mention(a.greeting())
	default:
		// The terminal has the size of whoever last typed.
		if a.seat.dismiss(); !a.seat.fits() {
			a.claimSize()
		}
		ctx, cancel := context.WithTimeout(a.ctx, typeTimeout)
		defer cancel()
		if err := a.terminal.Type(ctx, []byte(keys)); schema.CodeOf(err) == schema.CodeForbidden {
			a.seat.moreKeys()
			a.seat.mention("your credentials may not type into terminals")
		} else if err != nil {
			a.seat.moreKeys()
			a.seat.mention("the terminal does not take your keys")
		}
	}
}

func (a *attachment) claimSize() {
	ctx, cancel := context.WithTimeout(a.ctx, typeTimeout)
	defer cancel()
	_ = a.terminal.Resize(ctx, windowSize()) // the next key tries again
}
