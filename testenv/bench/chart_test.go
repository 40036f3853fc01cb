package bench

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// chart draws each row's cost over its limit, on a log scale around the target. It has
// a background of its own, so it reads the same on any page.
func chart(rows []row) string {
	const (
		width, top, rowHeight = 930, 62, 24
		labelsEnd, targetX    = 390, 590
		doubling, doublings   = 60, 3
		ink, faint            = "#1f2328", "#d0d7de"
		within, beyond        = "#0969da", "#bc4c00"
	)
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.limit == 0 })
	bottom := top + len(rows)*rowHeight
	var svg strings.Builder
	text := func(x, y int, anchor, color, words string) {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, color, html.EscapeString(words))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="system-ui, sans-serif" font-size="13" role="img">`+"\n", width, bottom+14)
	fmt.Fprintf(&svg, `<title>Each median as a multiple of its target</title>`+"\n"+`<rect width="100%%" height="100%%" rx="6" fill="#fff"/>`+"\n")
	text(targetX-12, 24, "end", within, "within the target")
	text(targetX+12, 24, "start", beyond, "beyond it")
	text(width-14, top-12, "end", ink, "median (target)")
	for step := -doublings; step <= doublings; step++ {
		x, color, label := targetX+step*doubling, faint, fmt.Sprint(math.Exp2(float64(step)), "x")
		switch {
		case step == 0:
			color, label = ink, "target"
		case step < 0:
			label = fmt.Sprint("1/", 1<<-step)
		}
		fmt.Fprintf(&svg, `<path d="M%d %dV%d" stroke="%s"/>`+"\n", x, top-4, bottom, color)
		text(x, top-12, "middle", ink, label)
	}
	for i, r := range rows {
		y, color := top+i*rowHeight, beyond
		if r.holds() {
			color = within
		}
		length := doubling * min(doublings, max(-doublings, math.Log2(max(0, r.cost())/r.limit)))
		text(labelsEnd, y+16, "end", ink, r.measure)
		fmt.Fprintf(&svg, `<path d="M%d %dh%.1f" stroke="%s" stroke-width="14"/>`+"\n", targetX, y+rowHeight/2, length, color)
		text(width-14, y+16, "end", color, fmt.Sprintf("%s (%s)", r.formatCost(digits(r.cost())), r.formatCost(fmt.Sprint(r.limit))))
	}
	return svg.String() + "</svg>\n"
}
