package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/schema"
)

func watchCommand(out *printer) *cobra.Command {
	var after int
	var noFollow bool
	command := &cobra.Command{
		Use:   "watch SESSION",
		Short: "Print a session's events, and follow it",
		Long:  "Print a session's events, and follow it. It waits for a session that does not exist yet.",
		Args:  arguments(1, 1),
	}
	command.Flags().Var(count(&after, 0, 0), "after", "start after the event with this seq")
	command.Flags().BoolVar(&noFollow, "no-follow", false, "stop at the newest event")
	return clientCommand(out, command, func(l *link, args []string) error {
		if noFollow {
			return printHistory(l, args[0], uint64(after))
		}
		return followEvents(l, args[0], uint64(after))
	})
}

func followEvents(l *link, session string, after uint64) error {
	for event, err := range l.Watch(l.ctx, session, after) {
		if err != nil && l.ctx.Err() != nil {
			return fmt.Errorf("%w; go on with --after %d", context.Cause(l.ctx), after)
		}
		if err == nil {
			after, err = event.Seq, printEvent(l.out, event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printHistory(l *link, session string, after uint64) error {
	next := schema.HistoryQuery{After: after, Limit: schema.MaxPageSize}
	for {
		page, err := query(l, func(ctx context.Context) (schema.History, error) { return l.History(ctx, session, next) })
		if err != nil {
			return err
		}
		for _, event := range page.Events {
			if err := printEvent(l.out, event); err != nil {
				return err
			}
			next.After = event.Seq
		}
		if !page.More {
			return nil
		}
	}
}

func printEvent(out *printer, event schema.Event) error {
	if out.json {
		return printJSON(out, event)
	}
	line := fmt.Sprintf("%3d %s %-25s %s", event.Seq, event.Time.Local().Format(time.TimeOnly), event.Type, summarize(event))
	return out.print(strings.TrimRight(line, " ") + "\n")
}
