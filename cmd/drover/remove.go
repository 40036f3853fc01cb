package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

func removeCommand(out *printer) *cobra.Command {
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

func removeRun(out *printer, session string) error {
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
