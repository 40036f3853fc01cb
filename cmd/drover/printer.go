package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/drover/drover/schema"
)

// printer is standard output, for what was asked for, and standard error, for
// all else. Nothing that steers a terminal reaches one through it.
type printer struct {
	stdout, stderr io.Writer
	// terminal says that standard output is one.
	terminal bool
	json     bool

	mu sync.Mutex
	// midLine says that what was last written to standard output has no line end.
	midLine bool
	// notify takes the notes while a screen is shown.
	notify func(string)
}

func newPrinter(stdout, stderr *os.File) *printer {
	return &printer{stdout: stdout, stderr: stderr, terminal: term.IsTerminal(int(stdout.Fd()))}
}

func (p *printer) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&p.json, "json", false, "print JSON, one object a line")
}

// print writes to standard output. A pipe or a file gets the text unchanged.
func (p *printer) print(text string) error {
	if text == "" {
		return nil
	}
	if p.terminal {
		text = printable(text)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.midLine = !strings.HasSuffix(text, "\n")
	_, err := io.WriteString(p.stdout, text)
	if errors.Is(err, syscall.EPIPE) {
		return errNoReader
	}
	return err
}

// endLine ends an unfinished line on a terminal.
func (p *printer) endLine() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal && p.midLine {
		fmt.Fprintln(p.stdout)
		p.midLine = false
	}
}

// echoed is for when the terminal has itself written to the line, as it does for Ctrl-C.
func (p *printer) echoed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.midLine = true
}

// aside writes whole lines to standard error.
func (p *printer) aside(text string) {
	p.endLine()
	fmt.Fprintln(p.stderr, printable(text))
}

// note says something of drover's own on standard error.
func (p *printer) note(format string, args ...any) {
	text := oneLine(fmt.Sprintf(format, args...))
	p.mu.Lock()
	notify := p.notify
	p.mu.Unlock()
	if notify != nil {
		notify(text)
	} else {
		p.aside("drover: " + text)
	}
}

// divertNotes gives later notes to notify, or with nil to standard error again.
func (p *printer) divertNotes(notify func(string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notify = notify
}

func printJSON[T any](p *printer, value T) error {
	data, err := schema.Encode(value)
	if err != nil {
		return err
	}
	return p.print(printableJSON(data) + "\n")
}

// printValue prints a value as JSON or, for people, as a line of text.
func printValue[T any](p *printer, value T, text string) error {
	if p.json {
		return printJSON(p, value)
	}
	return p.print(text + "\n")
}

// printTable prints values as JSON or, for people, as rows under a heading.
func printTable[T any](p *printer, values []T, heading string, cells func(T) []string) error {
	rows := [][]string{strings.Fields(heading)}
	for _, value := range values {
		if !p.json {
			rows = append(rows, cells(value))
		} else if err := printJSON(p, value); err != nil {
			return err
		}
	}
	if p.json {
		return nil
	}
	return p.print(columns(rows))
}

func columns(rows [][]string) string {
	var padded, trimmed strings.Builder
	table := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, oneLine(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a Builder takes every write
	for line := range strings.Lines(padded.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}
