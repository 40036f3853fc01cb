package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

func controlCommands(out *printer) []*cobra.Command {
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
		plain("recover", "Go on after a checkpoint is lost: with a worker's copy of the files, or else without them", &schema.Recover{}),
		changeCommand(out, "model", func(name *string) schema.Command { return &schema.ModelChange{Model: name} }),
		changeCommand(out, "effort", func(name *string) schema.Command { return &schema.EffortChange{Effort: name} }),
		planCommand(out),
	}
}

func changeCommand(out *printer, setting string, change func(name *string) schema.Command) *cobra.Command {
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

func planCommand(out *printer) *cobra.Command {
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

func signalCommand(out *printer) *cobra.Command {
	var signal schema.Signal
	command := &cobra.Command{
		Use:     "signal SESSION NAME [PAYLOAD]",
		Short:   "Tell an agent that something it waits for has happened",
		Long:    "Tell an agent that something it waits for has happened. PAYLOAD is JSON. A signal that nothing waits for is kept for the next wait.",
		Example: `  drover signal s1 ci '{"green": true}'`,
		Args:    arguments(2, 3),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if signal.Signal = args[1]; len(args) < 3 {
				return nil
			}
			if signal.Payload = json.RawMessage(args[2]); !json.Valid(signal.Payload) {
				return exitf(exitRejected, `the payload must be JSON; text needs quotes, as in '"done"'`)
			}
			return nil
		},
	}
	return clientCommand(out, command, func(l *link, args []string) error { return l.submit(args[0], &signal) })
}
