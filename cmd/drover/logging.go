package main

import (
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"golang.org/x/term"
)

type logFlags struct{ level, format string }

func (l *logFlags) add(flags *pflag.FlagSet, levelUsage string) {
	flags.Var(choice(&l.level, "trace", "debug", "info", "warn", "error"), "log-level", levelUsage)
	flags.Var(choice(&l.format, "console", "json"), "log-format", "the log's format (default console on a terminal, otherwise json)")
}

func (l *logFlags) logger(to *os.File) zerolog.Logger {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	level := zerolog.InfoLevel
	if l.level != "" {
		level, _ = zerolog.ParseLevel(l.level) // it was checked as a flag
	}
	terminal := term.IsTerminal(int(to.Fd()))
	var writer io.Writer = to
	if l.format == "console" || l.format == "" && terminal {
		writer = zerolog.ConsoleWriter{
			Out: to, NoColor: !terminal, TimeFormat: time.TimeOnly,
			// Fields are quoted by the writer, but the message is not.
			FormatPrepare: func(line map[string]any) error {
				if message, ok := line[zerolog.MessageFieldName].(string); ok {
					line[zerolog.MessageFieldName] = oneLine(message)
				}
				return nil
			},
		}
	}
	return zerolog.New(writer).Level(level).With().Timestamp().Logger()
}
