package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// steersTerminal reports whether a character can move the cursor, begin an escape
// sequence or reorder the text around it.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// printable makes text safe for a terminal. It keeps line breaks and tabs, and
// spells out what else would steer.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if steersTerminal(r) && r != '\n' && r != '\t' {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// oneLine is printable for text that must not pass for several lines or columns.
func oneLine(text string) string {
	return strings.NewReplacer("\n", " ⏎ ", "\t", " ").Replace(printable(strings.TrimRight(text, "\r\n")))
}

// flatten joins the lines of a message.
func flatten(text string) string { return strings.Join(strings.Fields(text), " ") }

// indented is printable with every line but the first set in.
func indented(text string) string {
	return strings.ReplaceAll(printable(strings.TrimRight(text, "\r\n")), "\n", "\n    ")
}

// printableJSON escapes what encoding/json leaves as it is, to the same meaning.
func printableJSON(data []byte) string {
	var safe strings.Builder
	for _, r := range string(data) {
		if steersTerminal(r) && r != '\n' {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

var userInURL = regexp.MustCompile(`://\S*@`)

// discreet is flatten for a message that may quote a URL with a password.
func discreet(text string) string { return userInURL.ReplaceAllString(flatten(text), "://***@") }
