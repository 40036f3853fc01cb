package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

type unit int

const (
	seconds unit = iota
	perSecond
	kibibytes
	mebibytes
	percentOfCore
)

func (u unit) format(value float64) string {
	switch {
	case u == perSecond:
		return digits(value) + "/s"
	case u == kibibytes:
		return digits(value) + " KiB"
	case u == mebibytes:
		return digits(value) + " MiB"
	case u == percentOfCore:
		return digits(value) + "%"
	case value >= 1:
		return digits(value) + " s"
	default:
		return digits(value*1000) + " ms"
	}
}

// digits keeps three that are significant, and all before the point.
func digits(value float64) string {
	decimals := 0
	if value != 0 {
		decimals = min(3, max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))))
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// grouped writes a count with commas.
func grouped(count int) string {
	if count < 1000 {
		return fmt.Sprint(count)
	}
	return fmt.Sprintf("%s,%03d", grouped(count/1000), count%1000)
}

// row is one line of the table.
type row struct {
	measure, baseline string
	unit              unit
	// theirs is empty if there is no baseline.
	ours, theirs samples
	// limit bounds the cost. It is 0 for a row that only reports.
	limit float64
}

// order is that of the benchmarks in the table.
var order = []string{"FirstDelta", "ShellTurn", "Throughput", "HTTP", "Claude", "Workspace", "Against", "Idle", "Parked", "LongHistory"}

var recorded = make([][]row, len(order))

func record(b *testing.B, r row) {
	i := slices.IndexFunc(order, func(name string) bool { return strings.HasPrefix(b.Name(), "Benchmark"+name) })
	recorded[i] = append(recorded[i], r)
	b.ReportMetric(0, "ns/op")
}

// cost is how many times the baseline's median ours costs, or our median if there is no baseline.
func (r row) cost() float64 {
	switch {
	case len(r.theirs) == 0:
		return r.ours.median()
	case r.unit == perSecond:
		return r.theirs.median() / r.ours.median()
	default:
		return r.ours.median() / r.theirs.median()
	}
}

func (r row) holds() bool { return r.cost() <= r.limit }

// formatCost writes a number as the row's cost or limit.
func (r row) formatCost(number string) string {
	switch {
	case len(r.theirs) == 0:
		return number + strings.TrimPrefix(r.unit.format(0), "0")
	case r.unit == perSecond:
		return "1/" + number
	default:
		return number + "x"
	}
}

func (r row) target() string {
	if r.unit == perSecond {
		return "≥ " + r.formatCost(fmt.Sprint(r.limit))
	}
	return "≤ " + r.formatCost(fmt.Sprint(r.limit))
}

// spread is the median and the 99th percentile, counted from the best.
func (r row) spread(s samples) (p50, p99 string) {
	switch {
	case len(s) == 0:
		return "", ""
	case len(s) == 1:
		return r.unit.format(s[0]), ""
	case r.unit == perSecond:
		return r.unit.format(s.median()), r.unit.format(s.percentile(1))
	default:
		return r.unit.format(s.median()), r.unit.format(s.percentile(99))
	}
}

func (r row) cells() []string {
	var ratio, target, holds string
	if len(r.theirs) > 0 {
		ratio = r.formatCost(digits(r.cost()))
	}
	if r.limit > 0 {
		target, holds = r.target(), "**no**"
		if r.holds() {
			holds = "yes"
		}
	}
	p50, p99 := r.spread(r.ours)
	theirP50, theirP99 := r.spread(r.theirs)
	return []string{r.measure, fmt.Sprint(len(r.ours)), p50, p99, r.baseline, theirP50, theirP99, ratio, target, holds}
}

// table is Markdown, with its columns lined up for a terminal.
func table(rows []row) string {
	lines := [][]string{{"Measure", "Samples", "p50", "p99", "Baseline", "p50", "p99", "Ratio", "Target", "Holds"}}
	for _, r := range rows {
		lines = append(lines, r.cells())
	}
	widths := make([]int, len(lines[0]))
	for _, cells := range lines {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for n, cells := range lines {
		for i, cell := range cells {
			fmt.Fprintf(&text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
		if n == 0 {
			for _, width := range widths {
				text.WriteString("|" + strings.Repeat("-", width+2))
			}
			text.WriteString("|\n")
		}
	}
	return text.String()
}
