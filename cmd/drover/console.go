package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/ops/gateway"
)

func consoleCommand(out *printer) *cobra.Command {
	var address, tokenFile string
	command := &cobra.Command{
		Use:   "console",
		Short: "Print a link that logs in to the web console",
		Long: "Print a link that logs in to the web console for 12 hours, if it is opened within 15 minutes.\n" +
			"It is for your drover dev or, with --gateway, for the token in " + tokenVariable + " or the first of a --token-file.",
		Args: arguments(0, 0),
	}
	command.Flags().Var(parsed(&address, "URL", "", gateway.ParseOrigin), "gateway", "the gateway's address (default: your running drover dev)")
	command.Flags().Var(file(&tokenFile), "token-file", "the gateway's tokens")
	out.addFlags(command.Flags())
	command.RunE = func(*cobra.Command, []string) error {
		var token string
		if address == "" {
			if address, token = devGateway(); address == "" {
				return exitf(exitUnreachable, "drover dev is not running; give --gateway URL")
			}
		} else if tokens, err := gateway.NewTokens(os.Getenv(tokenVariable), tokenFile); err != nil {
			return exitf(exitRejected, "%w; give the gateway's token in %s, or its --token-file", err, tokenVariable)
		} else {
			token = tokens.First()
		}
		link := gateway.Link(address, token)
		return printValue(out, struct {
			Console string `json:"console"`
		}{link}, link)
	}
	return command
}
