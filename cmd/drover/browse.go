package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

const terminalUsage = "TERMINAL is NAME, NAME:KEY or a resource id. A name is agent, shell or one from the configuration."

func (l *link) resources(session string, filter schema.ResourcesQuery) ([]schema.Resource, error) {
	return query(l, func(ctx context.Context) ([]schema.Resource, error) { return l.Resources(ctx, session, filter) })
}

// terminalName reads the arguments SESSION [TERMINAL].
func (l *link) terminalName(args []string) (name schema.TerminalName, err error) {
	if len(args) == 1 {
		return schema.TerminalName{Terminal: schema.TerminalAgent}, nil
	}
	// An id alone does not say where its name ends.
	if schema.ValidateTerminalID(args[1]) == nil {
		found, err := l.resources(args[0], schema.ResourcesQuery{ID: args[1]})
		if err != nil {
			return name, err
		} else if len(found) > 0 {
			return schema.TerminalName{Terminal: found[0].Name, Key: found[0].Key}, nil
		}
	}
	name.Terminal, name.Key, _ = strings.Cut(args[1], ":")
	return name, name.Validate()
}

func screenCommand(out *printer) *cobra.Command {
	command := &cobra.Command{
		Use:   "screen SESSION [TERMINAL]",
		Short: "Print the text that a terminal shows",
		Long:  "Print the text that a terminal shows: by default, the agent's own screen.\n" + terminalUsage,
		Args:  arguments(1, 2),
	}
	return clientCommand(out, command, func(l *link, args []string) error {
		name, err := l.terminalName(args)
		if err != nil {
			return err
		}
		screen, err := query(l, func(ctx context.Context) (schema.Screen, error) {
			return l.Screen(ctx, args[0], schema.ScreenQuery{Terminal: name.ResourceID()})
		})
		if err != nil {
			return err
		}
		return printValue(out, screen, screen.Text)
	})
}

func filesCommand(out *printer) *cobra.Command {
	command := &cobra.Command{Use: "files SESSION [PATH]", Short: "List a folder of a session's workspace, without waking it", Args: arguments(1, 2)}
	return clientCommand(out, command, func(l *link, args []string) error {
		var next schema.FilesQuery
		if len(args) == 2 {
			next.Path = args[1]
		}
		var entries []schema.Entry
		for more := true; more; more = next.Cursor != "" {
			page, err := query(l, func(ctx context.Context) (schema.Files, error) { return l.Files(ctx, args[0], next) })
			if err != nil {
				return err
			}
			entries, next.Cursor = append(entries, page.Entries...), page.Cursor
		}
		return printTable(out, entries, "TYPE SIZE MODIFIED NAME", func(entry schema.Entry) []string {
			size := "-"
			if entry.Type == schema.EntryFile {
				size = formatSize(entry.Size)
			}
			return []string{string(entry.Type), size, entry.Modified.Local().Format(time.DateTime), entry.Name}
		})
	})
}

func fileCommand(out *printer) *cobra.Command {
	command := &cobra.Command{Use: "file SESSION PATH", Short: "Print a file of a session's workspace, without waking it", Args: arguments(2, 2)}
	return clientCommand(out, command, func(l *link, args []string) error {
		defer out.endLine()
		for offset := int64(0); ; {
			piece, err := query(l, func(ctx context.Context) (schema.File, error) {
				return l.File(ctx, args[0], schema.FileQuery{Path: args[1], Offset: &offset})
			})
			if err == nil && out.json {
				err = printJSON(out, piece)
			} else if err == nil {
				err = out.print(string(piece.Data))
			}
			if offset += int64(len(piece.Data)); err != nil || len(piece.Data) == 0 || offset >= piece.Size {
				return err
			}
		}
	})
}
