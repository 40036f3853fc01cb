package harness

import (
	"slices"
	"strings"
	"testing"
)

func TestLinesSkipOnlyWhatIsOverTheLimit(t *testing.T) {
	const limit = 200_000
	fits := strings.Repeat("x", limit)
	var got []string
	for line := range Lines(strings.NewReader("a\n\n"+fits+"\n"+fits+"y\nlast"), limit) {
		if line.TooLong {
			got = append(got, "too long")
		}
		got = append(got, string(line.Data))
	}
	if want := []string{"a", fits, "too long", "", "last"}; !slices.Equal(got, want) {
		t.Errorf("got %.20q, want %.20q", got, want)
	}
}
