package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/schema"
)

// messageFlags are what drover run and drover send have in common. No other
// command has --id, so an exported DROVER_ID cannot make a control look repeated.
type messageFlags struct {
	schema.Message
	timeout time.Duration
}

func (m *messageFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&m.Agent, "agent", "", "the agent's `name`; needed for a new session")
	flags.StringVar(&m.Model, "model", "", "the model's `name`")
	flags.StringVar(&m.Effort, "effort", "", "the model's effort `level`")
	flags.StringVar(&m.Workspace.Git, "git", "", "work in a clone of the repository at this `URL`")
	flags.StringVar(&m.Workspace.Ref, "ref", "", "the `branch`, tag or commit of --git (default: its default branch)")
	flags.StringVar(&m.ID, "id", "", "the turn's `id`; a repeat in the same session does not run again")
	flags.Var(duration(&m.timeout, 0), "timeout", "fail the turn after this long, time in the queue included")
}

// complete gives the message its text, which is standard input for "-".
func (m *messageFlags) complete(text string) error {
	if text == "-" {
		data, err := io.ReadAll(io.LimitReader(os.Stdin, schema.MaxCommandSize+1))
		if err != nil {
			return exitf(exitRejected, "read standard input: %w", err)
		}
		text = string(data)
	}
	switch {
	case text == "":
		return exitf(exitRejected, "the message is empty")
	case len(text) > schema.MaxCommandSize:
		return exitf(exitRejected, "the message is over the limit of %s", formatSize(schema.MaxCommandSize))
	}
	m.Text, m.Timeout = text, schema.Seconds(m.timeout.Seconds())
	return nil
}

func sendCommand(out *printer) *cobra.Command {
	var message messageFlags
	var wait bool
	var ttl time.Duration
	command := &cobra.Command{
		Use:   "send SESSION TEXT",
		Short: "Send a message to a session of a fleet",
		Long: "Send a message and print its result. TEXT - is standard input.\n" +
			"The agent and the other settings make the session if it is new.",
		Args: arguments(2, 2),
		PreRunE: func(_ *cobra.Command, args []string) error {
			message.TTL = schema.Seconds(ttl.Seconds())
			return message.complete(args[1])
		},
	}
	flags := command.Flags()
	message.add(flags)
	flags.BoolVar(&wait, "wait", false, "stream the turn to its ending; approvals are left to drover approve")
	flags.Var(choice(&message.IfBusy, schema.IfBusyQueue, schema.IfBusySteer, schema.IfBusyReject), "if-busy", "what to do if the session has other work (default queue)")
	flags.Var(parsed(&message.Metadata, "json", "", parseJSON), "metadata", "a value that the turn's events echo")
	flags.StringVar(&message.Instructions, "instructions", "", "`text` that is added to the agent's instructions")
	flags.Var(list(&message.Args, "text"), "arg", "an argument for the agent's program (repeatable)")
	flags.StringVar(&message.Title, "title", "", "the session's title")
	flags.Var(labels(&message.Labels), "label", "a label of the session (repeatable)")
	flags.BoolVar(&message.Hidden, "hidden", false, "leave the session out of lists")
	flags.StringVar(&message.Workspace.Path, "workspace-path", "", "work in place in this `folder` of a worker")
	flags.Var(list(&message.Workspace.Exclude, "pattern"), "exclude", "what checkpoints leave out (repeatable)")
	flags.Var(choice(&message.OnCrash, schema.OnCrashFail, schema.OnCrashContinue), "on-crash", "what becomes of a turn whose worker is lost (default fail)")
	flags.Var(duration(&ttl, 0), "ttl", "delete the session once it has been unused for this long")

	return clientCommand(out, command, func(l *link, args []string) error {
		if !wait {
			return l.submit(args[0], &message.Message)
		}
		return (&turn{link: l, session: args[0], message: &message.Message}).run()
	})
}

func parseJSON(text string) (json.RawMessage, error) {
	if !json.Valid([]byte(text)) {
		return nil, errors.New("must be JSON")
	}
	return json.RawMessage(text), nil
}
