package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// repeat joins so many copies of a text, in which %[1]d is the copy's number and %[2]d the one before.
func repeat(count int, format string) string {
	var text strings.Builder
	for i := 1; i <= count; i++ {
		fmt.Fprintf(&text, format, i, i-1)
	}
	return text.String()
}

func TestAFileOverALimitIsRefusedBeforeItTakesMuchMemory(t *testing.T) {
	var staircase strings.Builder
	for i := range 500 {
		staircase.WriteString(strings.Repeat(" ", i) + "a:\n")
	}
	for name, test := range map[string]struct{ text, want string }{
		"size":             {strings.Repeat("# comment\n", 110_000), "drover.yaml is over 1 MiB"},
		"brackets":         {strings.Repeat("[", 200_000), "drover.yaml:1: the file has over 50000"},
		"fewer brackets":   {"agents: " + strings.Repeat("[{", 20_000), "nested over 16 deep"},
		"dashes":           {strings.Repeat("- ", 40_000), "nested over 16 deep"},
		"question marks":   {strings.Repeat("? ", 40_000), "nested over 16 deep"},
		"keys on one line": {strings.Repeat("a: ", 20_000), "nested over 16 deep"},
		"indents":          {staircase.String(), "drover.yaml:17: lists and mappings are nested"},
		"a long key":       {strings.Repeat("k", 500_000) + ": [" + strings.Repeat("a,", 20_000) + "]", "a key is over 256 bytes"},
		"merges": {
			"agents:\n  a0: &a0 {harness: shell}\n" + repeat(40, "  a%[1]d: &a%[1]d {<<: [*a%[2]d, *a%[2]d]}\n"),
			"aliases expand the file",
		},
		"a long text in many places": {
			"x: &x " + strings.Repeat("t", 500_000) + "\ny: [" + strings.Repeat("*x,", 1000) + "]", "aliases expand the file",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := m.tryLoad(test.text)
			runtime.ReadMemStats(&after)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
			if taken := (after.TotalAlloc - before.TotalAlloc) >> 20; taken > 100 {
				t.Errorf("it took %d MiB", taken)
			}
		})
	}
}

func TestAFileWithAThousandAgentsIsWithinTheLimits(t *testing.T) {
	agents, err := newMachine(t).tryLoad("agents:\n  base: &base\n    harness: shell\n    env:\n" + repeat(30, "      V%d: %d\n") +
		repeat(1000, "  a%d:\n    <<: *base\n    timeouts: {stall: 1%dm}\n"))
	check(t, err)
	same(t, len(agents), 1001)
	same(t, len(agents[1000].Env), 30)
}
