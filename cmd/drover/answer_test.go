package main

import (
	"strings"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/config"
)

func TestEachMessageIsPrintedOnceWhateverBecomesOfItsDeltas(t *testing.T) {
	// A step is a delta or, with the offset done, the finished item.
	type step struct {
		item   string
		offset int
		text   string
	}
	const done = -1
	for name, test := range map[string]struct {
		steps   []step
		partial *schema.Partial
		screen  string
	}{
		"whole":        {[]step{{"a", 0, "on"}, {"a", 2, "e"}, {"a", done, "one"}}, nil, "one\n"},
		"all missed":   {[]step{{"a", done, "one"}}, nil, "one\n"},
		"one missed":   {[]step{{"a", 0, "o"}, {"a", 2, "e"}, {"a", done, "one"}}, nil, "one\n"},
		"late":         {[]step{{"a", done, "one"}, {"a", 0, "one"}}, nil, "one\n"},
		"gap filled":   {[]step{{"a", 2, "e"}, {"a", 3, " two"}, {"a", 7, "!"}}, &schema.Partial{ItemID: "a", Text: "one t"}, "one two!"},
		"same retry":   {[]step{{"a", 0, "one"}, {"a", 0, "o"}, {"a", 1, "ne two"}, {"a", done, "one two"}}, nil, "one two\n"},
		"other retry":  {[]step{{"a", 0, "one"}, {"a", 0, "o"}, {"a", 1, "ff"}, {"a", done, "off"}}, nil, "one\ndrover: the model started its message over\noff\n"},
		"next is soon": {[]step{{"a", 0, "o"}, {"b", 0, "t"}, {"a", done, "one"}, {"b", 1, "w"}, {"b", done, "two"}}, nil, "one\ntwo\n"},
		"abandoned":    {[]step{{"a", 0, "o"}, {"b", 0, "t"}, {"b", done, "two"}}, nil, "o\ntwo\n"},
	} {
		var screen strings.Builder
		a := answer{out: &printer{stdout: &screen, stderr: &screen, terminal: true}, partial: func() *schema.Partial { return test.partial }}
		for _, step := range test.steps {
			if step.offset == done {
				check(t, a.done(schema.Item{ID: step.item, Text: step.text}))
			} else {
				check(t, a.delta(schema.Delta{ItemID: step.item, Offset: step.offset, Delta: step.text}))
			}
		}
		if screen.String() != test.screen {
			t.Errorf("%s: the screen shows %q, want %q", name, &screen, test.screen)
		}
	}
}

func TestSizesTakeUnits(t *testing.T) {
	for text, want := range map[string]int64{
		"20GiB": 20 << 30, "1.5 gb": 1.5e9, "512M": 512 << 20, "7": 7,
		"": 0, "GiB": 0, "0": 0, "-1": 0, "1XB": 0, "NaN": 0, "NaN ": 0, "99999999TiB": 0,
	} {
		if got, err := config.ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %d, want %d: %v", text, got, want, err)
		}
	}
}
