package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

func removeCommand(out *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "rm SESSION",
		Short: "Erase a session's history and files",
		Long: "Erase a session's history and files. Without --nats it is a session of drover run, or one of your drover dev.\n" +
			"A folder that the session worked in is never touched.",
	}
	return runOrFleetCommand(out, command,
		func(l *link, session string) error { return l.submit(session, &schema.Delete{}) },
		func(_ *clientFlags, session string) error { return removeRun(out, session) })
}

// runOrFleetCommand completes a command whose session may be a fleet's, or one of drover run.
func runOrFleetCommand(out *console, command *cobra.Command, onFleet func(*link, string) error, onRun func(*clientFlags, string) error) *cobra.Command {
	var local bool
	command.Args = cobra.MatchAll(arguments(1, 1), func(_ *cobra.Command, args []string) error { return schema.ValidateSession(args[0]) })
	command.Flags().BoolVar(&local, "local", false, "mean the session of drover run, whatever fleet there is")
	client := addClientFlags(command, out, natsUsage)
	command.RunE = func(_ *cobra.Command, args []string) error {
		session, flags := args[0], command.Flags()
		switch {
		case local && flags.Changed("local") && client.url != "" && flags.Changed("nats"):
			return exitf(exitRejected, "give --local or --nats, not both")
		case local && !flags.Changed("nats"), client.url == "" && runningDev() == "":
			if !isRun(session) {
				return exitf(exitRejected, "drover run has no session %s here; a fleet's session needs --nats", session)
			}
			return onRun(client, session)
		}
		return client.with(catchSignals().first, out, func(l *link) error {
			if client.url != "" || !isRun(session) {
				return onFleet(l, session)
			}
			switch _, err := l.info(session); {
			case err == nil:
				return exitf(exitRejected, "both drover run and drover dev have a session %s; give --local or --nats dev", session)
			case schema.CodeOf(err) == schema.CodeUnknownSession:
				return onRun(client, session)
			default:
				return err
			}
		})
	}
	return command
}

func isRun(session string) bool {
	path, _ := runFolderPath(session) // without a home there is none
	_, err := os.Stat(path)
	return err == nil
}

func removeRun(out *console, session string) error {
	folder, err := openRunFolder(session)
	if errors.Is(err, errLocked) {
		return exitf(exitRejected, "a run is using session %s; end it first", session)
	} else if err != nil {
		return err
	}
	defer folder.close()
	if err := folder.remove(); err != nil {
		return err
	}
	removed := struct {
		Session string         `json:"session"`
		Outcome schema.Outcome `json:"outcome"`
		Folder  string         `json:"folder"`
	}{session, schema.OutcomeApplied, folder.path}
	return printValue(out, removed, "removed "+folder.path)
}
