package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

func controlCommands(out *console) []*cobra.Command {
	plain := func(use, short string, body schema.Command) *cobra.Command {
		command := &cobra.Command{Use: use + " SESSION", Short: short, Args: arguments(1, 1)}
		return clientCommand(out, command, func(l *link, args []string) error { return l.submit(args[0], body) })
	}
	interruption := &schema.Interrupt{}
	interrupt := plain("interrupt", "End a session's turn; its queued messages stay", interruption)
	interrupt.Flags().StringVar(&interruption.Turn, "turn", "", "the turn's `id`, running or queued (default: the running one)")

	return []*cobra.Command{
		interrupt,
		plain("stop", "End a session's work and processes; its history and files stay", &schema.Stop{}),
		plain("compact", "Shrink the agent's context", &schema.Compact{}),
		plain("clear", "Drop the agent's context", &schema.Clear{}),
		changeCommand(out, "model", func(name *string) schema.Command { return &schema.ModelChange{Model: name} }),
		changeCommand(out, "effort", func(name *string) schema.Command { return &schema.EffortChange{Effort: name} }),
		planCommand(out),
	}
}

func changeCommand(out *console, setting string, change func(name *string) schema.Command) *cobra.Command {
	var toDefault bool
	command := &cobra.Command{
		Use:   setting + " SESSION NAME|--default",
		Short: fmt.Sprintf("Change the %s of a session's later turns", setting),
		Args:  arguments(1, 2),
		PreRunE: func(command *cobra.Command, args []string) error {
			if named := len(args) == 2; named == toDefault && (!named || command.Flags().Changed("default")) {
				return exitf(exitRejected, "give either the %s's name or --default", setting)
			}
			return nil
		},
	}
	command.Flags().BoolVar(&toDefault, "default", false, "return to the agent's default")
	return clientCommand(out, command, func(l *link, args []string) error {
		if len(args) == 1 {
			return l.submit(args[0], change(nil))
		}
		return l.submit(args[0], change(&args[1]))
	})
}

func planCommand(out *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "plan SESSION on|off",
		Short: "Turn a session's plan mode on or off",
		Args: cobra.MatchAll(arguments(2, 2), func(_ *cobra.Command, args []string) error {
			if args[1] != "on" && args[1] != "off" {
				return errors.New("plan mode is either on or off")
			}
			return nil
		}),
	}
	return clientCommand(out, command, func(l *link, args []string) error {
		return l.submit(args[0], &schema.PlanModeChange{Enabled: new(args[1] == "on")})
	})
}

func approveCommand(out *console) *cobra.Command {
	approval := &schema.Approval{Answers: map[string][]string{}}
	var deny bool
	command := &cobra.Command{
		Use:   "approve SESSION [REQUEST]",
		Short: "Answer what an agent asks",
		Long:  "Answer what an agent asks. REQUEST may be left out when exactly one is open; drover show lists them.",
		Args:  arguments(1, 2),
	}
	flags := command.Flags()
	flags.BoolVar(&deny, "deny", false, "deny the request")
	flags.StringVar(&approval.Option, "option", "", "choose the request's option with this `id`")
	flags.StringVar(&approval.Message, "message", "", "`text` that tells the agent why")
	flags.Var(pairs("question=answer", func(question, answer string) {
		approval.Answers[question] = append(approval.Answers[question], answer)
	}), "answer", "answer the question with this id (repeatable)")

	return clientCommand(out, command, func(l *link, args []string) (err error) {
		switch {
		case deny && approval.Option != "" && flags.Changed("deny") == flags.Changed("option"):
			return exitf(exitRejected, "give --deny or --option, not both")
		case deny && !flags.Changed("option"):
			approval.Decision, approval.Option = schema.DecisionDeny, ""
		case approval.Option == "":
			approval.Decision = schema.DecisionAllow
		}
		if len(args) == 2 {
			approval.Request = args[1]
		} else if approval.Request, err = onlyRequest(l, args[0]); err != nil {
			return err
		}
		return l.submit(args[0], approval)
	})
}

func onlyRequest(l *link, session string) (string, error) {
	info, err := l.info(session)
	if err != nil {
		return "", err
	}
	var ids []string
	for _, open := range info.Approvals {
		ids = append(ids, open.Request)
	}
	switch len(ids) {
	case 0:
		return "", exitf(exitRejected, "session %s has no open request", session)
	case 1:
		return ids[0], nil
	default:
		return "", exitf(exitRejected, "session %s has several open requests; name one of %s", session, ids)
	}
}
