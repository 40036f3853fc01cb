package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
)

const (
	// defaultPatience outlasts a cluster's election several times over.
	defaultPatience = 30 * time.Second
	probeEvery      = time.Second
	probeTimeout    = 2 * time.Second
	pollEvery       = 100 * time.Millisecond
)

// clientFlags belong to every command that is a client of a fleet.
type clientFlags struct {
	brokerFlags
	patience time.Duration
}

func addClientFlags(command *cobra.Command, out *printer, urlUsage string) *clientFlags {
	c := &clientFlags{}
	c.add(command.Flags(), urlUsage)
	command.Flags().Var(duration(&c.patience, defaultPatience), "patience", "how long to wait for a broker that has stopped answering")
	out.addFlags(command.Flags())
	return c
}

// clientCommand completes a command that acts over a link until the first signal.
func clientCommand(out *printer, command *cobra.Command, act func(l *link, args []string) error) *cobra.Command {
	client := addClientFlags(command, out, natsUsage)
	command.RunE = func(_ *cobra.Command, args []string) error {
		return client.with(catchSignals().first, out, func(l *link) error { return act(l, args) })
	}
	return command
}

// link is a connection to a fleet. The bus retries for ever; a link says why it
// waits, and ends its context when the broker stays away.
type link struct {
	*bus.Client
	ctx      context.Context
	end      context.CancelCauseFunc
	out      *printer
	patience time.Duration
	// needsWorker says that only a worker can end the present wait.
	needsWorker atomic.Bool
	// deserted says that no worker was alive at the last look.
	deserted atomic.Bool
}

func (c *clientFlags) with(ctx context.Context, out *printer, act func(*link) error) error {
	options, err := c.options()
	if err != nil {
		return err
	}
	return withLink(ctx, out, options, c.patience, act)
}

func withLink(ctx context.Context, out *printer, options bus.Options, patience time.Duration, act func(*link) error) error {
	client, err := dial(options)
	if err != nil {
		return err
	}
	defer client.Close()
	l := &link{Client: client, out: out, patience: patience}
	l.ctx, l.end = context.WithCancelCause(bus.NewStalls(l.noteStall).Watch(ctx))
	var monitor sync.WaitGroup
	defer monitor.Wait()
	defer l.end(nil)
	if options.URL != "" {
		monitor.Go(func() { l.monitor(hostsOf(options.URL)) })
	}
	return act(l)
}

// noteStall tells of a request that keeps failing. The monitor tells of a broker that is away.
func (l *link) noteStall(stall bus.Stall) {
	if stall.Count > 0 && l.Connected() {
		l.out.note("still trying after %s: %v", stall.For, stall.Err)
	}
}

func (l *link) monitor(hosts string) {
	var silence time.Duration
	for told := false; silence > 0 || pause(l.ctx, probeEvery); {
		probe, cancel := context.WithTimeout(l.ctx, probeTimeout)
		workers, err := l.Workers(probe)
		cancel()
		if l.ctx.Err() != nil {
			return
		}
		if err != nil && schema.CodeOf(err) == "" {
			if silence += probeTimeout; silence >= l.patience {
				l.end(exitf(exitUnreachable, "the broker at %s has not answered for %s", hosts, silence))
			} else if silence == probeTimeout {
				l.out.note("the broker at %s does not answer; still trying", hosts)
			}
			continue
		}
		silence = 0
		l.deserted.Store(len(workers) == 0)
		stuck := len(workers) == 0 && l.needsWorker.Load()
		if stuck && !told {
			l.out.note("no worker is running; waiting for one")
		}
		told = stuck
	}
}

// pause reports whether the context outlasts a wait.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// causeOf prefers the reason that a context ended to the error that it led to.
func causeOf(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// query bounds a call that should be answered at once.
func query[Answer any](l *link, call func(context.Context) (Answer, error)) (Answer, error) {
	ctx, cancel := context.WithTimeoutCause(l.ctx, l.patience, exitf(exitUnreachable, "no answer for %s", l.patience))
	defer cancel()
	answer, err := call(ctx)
	return answer, causeOf(l.ctx, err)
}

func (l *link) info(session string) (schema.Info, error) {
	return query(l, func(ctx context.Context) (schema.Info, error) { return l.Info(ctx, session) })
}

// writesOneMessage reports whether an agent has no model, which shows in its taking no
// instructions. Such an agent writes a single message in a turn, and takes nothing back.
func (l *link) writesOneMessage(agent string) bool {
	return l.lacks(agent, schema.AbilityInstructions)
}

// lacks reports that the agent is known not to have an ability.
func (l *link) lacks(agent string, ability schema.Ability) (lacks bool) {
	workers, _ := query(l, l.Workers) // then nothing is known
	for _, worker := range workers {
		for _, offer := range worker.Agents {
			if offer.Name == agent && offer.Can(ability) {
				return false
			}
			lacks = lacks || offer.Name == agent
		}
	}
	return lacks
}

// store sends a command. Its error says whether the command may run all the same.
func (l *link) store(session string, command schema.Command) (bus.Sent, error) {
	sent, err := l.Send(l.ctx, session, command)
	if err == nil || schema.CodeOf(err) != "" {
		return sent, err
	}
	if err = causeOf(l.ctx, err); command.Name() == schema.CommandMessage {
		return sent, fmt.Errorf("%w; the message may or may not be stored, and is safe to repeat in session %s with --id %s", err, session, command.Head().ID)
	}
	return sent, fmt.Errorf("%w; the command may or may not be stored", err)
}

// result sends a command and waits for its result, whatever the outcome.
func (l *link) result(ctx context.Context, session string, command schema.Command) (schema.Event, error) {
	sent, err := l.store(session, command)
	if err != nil {
		return schema.Event{}, err
	}
	defer l.needsWorker.Store(l.needsWorker.Swap(true))
	result, err := l.Result(ctx, sent)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w; the %s command is stored and will still run", context.Cause(ctx), command.Name())
	}
	return result, err
}

// submit sends a command and prints its result.
func (l *link) submit(session string, command schema.Command) error {
	result, err := l.result(l.ctx, session, command)
	if err != nil {
		return err
	}
	refused := refusal(result)
	if refused == nil || l.out.json {
		err = printValue(l.out, result, describeOutcome(result))
	}
	if refused != nil {
		return refused
	}
	noteIgnored(l.out, result.Ignored)
	return err
}

func noteIgnored(out *printer, settings []string) {
	if len(settings) > 0 {
		out.note("the session exists, and keeps its own %s", strings.Join(settings, ", "))
	}
}
