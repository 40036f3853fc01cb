package main

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

func approveCommand(out *printer) *cobra.Command {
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
