package tui

import (
	"strings"
	"testing"
)

func TestAnAnswerIsFoundHoweverTheScreenHasScrolled(t *testing.T) {
	shows := func(lines string) view { return view{transcript: strings.Split(lines, "|")} }
	for name, c := range map[string]struct{ before, after, submitted, want string }{
		"in place":              {"logo", "logo|> hi|  one|    two", "hi", "one\n  two"},
		"scrolled":              {"logo|> a|b", "b|> hi|one", "hi", "one"},
		"a last line replaced":  {"logo|tip", "logo|> hi|one", "hi", "one"},
		"a wrapped echo":        {"logo", "logo|│ say **hel|│ lo** │|say hello", "say **hello**", "say hello"},
		"the same again":        {"> hi|one|> hi|one", "> hi|one|> hi|one", "hi", "one"},
		"nothing new":           {"logo|> hi|one", "logo|> hi|one", "hi", ""},
		"the echo scrolled off": {"logo", "two|three", "hi", scrolledOff + "\ntwo\nthree"},
	} {
		if got := shows(c.after).answer(shows(c.before), c.submitted); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
