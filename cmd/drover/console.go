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

// console is standard output, for what was asked for, and standard error, for
// all else. Nothing that steers a terminal reaches one through it.
type console struct {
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

func newConsole(stdout, stderr *os.File) *console {
	return &console{stdout: stdout, stderr: stderr, terminal: term.IsTerminal(int(stdout.Fd()))}
}

func (c *console) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&c.json, "json", false, "print JSON, one object a line")
}

// print writes to standard output. A pipe or a file gets the text unchanged.
func (c *console) print(text string) error {
	if text == "" {
		return nil
	}
	if c.terminal {
		text = printable(text)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.midLine = !strings.HasSuffix(text, "\n")
	_, err := io.WriteString(c.stdout, text)
	if errors.Is(err, syscall.EPIPE) {
		return errNoReader
	}
	return err
}

// endLine ends an unfinished line on a terminal.
func (c *console) endLine() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.terminal && c.midLine {
		fmt.Fprintln(c.stdout)
		c.midLine = false
	}
}

// echoed is for when the terminal has itself written to the line, as it does for Ctrl-C.
func (c *console) echoed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.midLine = true
}

// aside writes whole lines to standard error.
func (c *console) aside(text string) {
	c.endLine()
	fmt.Fprintln(c.stderr, printable(text))
}

// note says something of drover's own on standard error.
func (c *console) note(format string, args ...any) {
	text := oneLine(fmt.Sprintf(format, args...))
	c.mu.Lock()
	notify := c.notify
	c.mu.Unlock()
	if notify != nil {
		notify(text)
	} else {
		c.aside("drover: " + text)
	}
}

// divertNotes gives later notes to notify, or with nil to standard error again.
func (c *console) divertNotes(notify func(string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notify = notify
}

func printJSON[T any](c *console, value T) error {
	data, err := schema.Encode(value)
	if err != nil {
		return err
	}
	return c.print(printableJSON(data) + "\n")
}

// printValue prints a value as JSON or, for people, as a line of text.
func printValue[T any](c *console, value T, text string) error {
	if c.json {
		return printJSON(c, value)
	}
	return c.print(text + "\n")
}

// printTable prints values as JSON or, for people, as rows under a heading.
func printTable[T any](c *console, values []T, heading string, cells func(T) []string) error {
	rows := [][]string{strings.Fields(heading)}
	for _, value := range values {
		if !c.json {
			rows = append(rows, cells(value))
		} else if err := printJSON(c, value); err != nil {
			return err
		}
	}
	if c.json {
		return nil
	}
	return c.print(columns(rows))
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
