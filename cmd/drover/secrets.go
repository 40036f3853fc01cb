package main

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/ops/deploy"
)

func secretsCommand(out *printer) *cobra.Command {
	var hosts []string
	command := &cobra.Command{
		Use:     "secrets DIR",
		Short:   "Make a deployment's keys, certificates and token",
		Long:    "Make those of a deployment's keys, certificates and token that DIR lacks, in a folder for each party. None is overwritten: remove one to have it made anew.",
		Example: "  drover secrets secrets --broker-host broker.example",
		Args:    arguments(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			written, err := deploy.WriteSecrets(args[0], hosts)
			for _, path := range written {
				if err := printValue(out, struct {
					File string `json:"file"`
				}{path}, "wrote "+path); err != nil {
					return err
				}
			}
			if err != nil {
				return exitError{exitRejected, err}
			}
			if len(written) == 0 {
				out.note("%s lacks nothing", args[0])
			}
			return nil
		},
	}
	command.Flags().Var(list(&hosts, "name"), "broker-host", "a name or address of the brokers, besides loopback, for their certificate (repeatable)")
	out.addFlags(command.Flags())
	return command
}
