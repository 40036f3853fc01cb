package main

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/bus"
)

func uploadsCommand(out *printer) *cobra.Command {
	command := &cobra.Command{
		Use:   "uploads",
		Short: "List the uploads for sessions that do not exist",
		Long: "List the attachments that were uploaded for sessions that do not exist. It needs the worker role.\n" +
			"drover rm SESSION removes a session's at once, and workers remove any after their --keep-uploads.",
		Args: arguments(0, 0),
	}
	return clientCommand(out, command, func(l *link, _ []string) error {
		uploads, err := query(l, l.StrayUploads)
		if err != nil {
			return err
		}
		return printTable(out, uploads, "SESSION SIZE UPLOADED ID", func(upload bus.Upload) []string {
			return []string{upload.Session, formatSize(upload.Size), describeAge(upload.StoredAt), upload.ID}
		})
	})
}
