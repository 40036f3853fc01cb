package main

import (
	"crypto/rand"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

func newSessionID(kind string) string { return kind + "-" + strings.ToLower(rand.Text()[:8]) }

func forkCommand(out *printer) *cobra.Command {
	var create schema.Create
	var at int
	command := &cobra.Command{
		Use:   "fork SOURCE [NEW]",
		Short: "Make a session from a copy of another's conversation and files",
		Long:  "Make a session from a copy of another's conversation and files, and print its id.",
		Args:  arguments(1, 2),
	}
	flags := command.Flags()
	flags.StringVar(&create.Agent, "agent", "", "the agent's `name` (default: the source's)")
	flags.StringVar(&create.Model, "model", "", "the model's `name`")
	flags.StringVar(&create.Effort, "effort", "", "the model's effort `level`")
	flags.StringVar(&create.Title, "title", "", "the session's title")
	flags.Var(labels(&create.Labels), "label", "a label of the session (repeatable)")
	flags.Var(count(&at, 0, 1), "at", "take the conversation as it was at the event with this seq; the files are the latest")

	return clientCommand(out, command, func(l *link, args []string) error {
		session := append(args, newSessionID("fork"))[1]
		create.ForkOf, create.ForkAt = args[0], uint64(at)
		result, err := l.result(l.ctx, session, &create)
		if err != nil {
			return err
		}
		refused := refusal(result)
		if refused == nil && result.Outcome != schema.OutcomeApplied {
			refused = exitf(exitRejected, "session %s exists already", session)
		}
		if refused == nil || out.json {
			err = printValue(out, result, session)
		}
		if refused != nil {
			return refused
		}
		return err
	})
}
