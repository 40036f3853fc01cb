package bench

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"
)

var examples = []row{
	{"Time <a & b>", "other", seconds, samples{0.009, 0.002, 0.003}, samples{0.001, 0.001, 2}, 3},
	{"Rate", "other", perSecond, samples{100, 50, 200}, samples{2000}, 15},
	{measure: "Memory", unit: kibibytes, ours: samples{251}, limit: 250},
	{measure: "Share", unit: percentOfCore, ours: samples{0.25}},
}

func TestARowIsJudgedByItsMedians(t *testing.T) {
	for i, want := range []string{
		"Time <a & b>|3|3.00 ms|9.00 ms|other|1.00 ms|2.00 s|3.00x|≤ 3x|yes",
		"Rate|3|100/s|50.0/s|other|2000/s||1/20.0|≥ 1/15|**no**",
		"Memory|1|251 KiB||||||≤ 250 KiB|**no**",
		"Share|1|0.250%|||||||",
	} {
		if got := strings.Join(examples[i].cells(), "|"); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTheChartShowsTheRowsThatHaveATarget(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
	}
	check(t, xml.Unmarshal([]byte(chart(examples)), &svg))
	if got := strings.Join(svg.Texts, "|"); !strings.HasSuffix(got, "|Time <a & b>|3.00x (3x)|Rate|1/20.0 (1/15)|Memory|251 KiB (250 KiB)") {
		t.Errorf("the chart says %s", got)
	}
}

func TestOnlyThePagesTableIsRewritten(t *testing.T) {
	page, err := os.ReadFile(fromRoot(pagePath))
	check(t, err)
	before, _, _ := strings.Cut(string(page), tableBegin)
	_, after, _ := strings.Cut(string(page), tableEnd)
	got, err := withReport(string(page), "the table\n")
	if check(t, err); got != before+tableBegin+"\nthe table\n"+tableEnd+after {
		t.Errorf("the page is now:\n%s", got)
	}
	if _, err := withReport(before, ""); err == nil {
		t.Error("a page with no place for the table was taken")
	}
}
