package terminal

import (
	"slices"
	"strconv"
	"strings"
)

// mode is a setting of a terminal, named as the sequence that sets it names it.
type mode string

const (
	// modeOther is the alternate screen.
	modeOther  mode = "?1049"
	modeKeypad mode = "="
	modeArrows mode = "?1"
	modeWrap   mode = "?7"
	modeCursor mode = "?25"
	modePaste  mode = "?2004"
	modeOrigin mode = "?6"
	// modeHold keeps a terminal from showing what is half drawn.
	modeHold mode = "?2026"
)

var (
	// lastingModes are those that a late viewer must be told of. Focus reports, ?1004, are
	// not offered: a viewer would send one at each paint, and it would pass for a key.
	lastingModes = []mode{
		modeOther, modeKeypad, modeArrows, modeWrap, modeCursor,
		"?1000", "?1002", "?1003", "?1006", modePaste,
	}
	// passingModes are passed on and not remembered. ?12 is the cursor's blink.
	passingModes = []mode{modeOrigin, "?12", modeHold}
)

func privateMode(number int) mode { return mode("?" + strconv.Itoa(number)) }

func (m mode) isSetAtFirst() bool { return m == modeWrap || m == modeCursor }

func (m mode) sequence(set bool) string {
	switch {
	case m == modeKeypad && set:
		return "\x1b="
	case m == modeKeypad:
		return "\x1b>"
	case set:
		return "\x1b[" + string(m) + "h"
	default:
		return "\x1b[" + string(m) + "l"
	}
}

// modes has a bit for each of the lastingModes that is not as at first.
type modes uint32

// otherScreen is the bit of modeOther.
const otherScreen modes = 1

func (all modes) isSet(m mode) bool {
	return (all&(1<<slices.Index(lastingModes, m)) != 0) != m.isSetAtFirst()
}

func (all modes) with(m mode, set bool) (_ modes, known bool) {
	i := slices.Index(lastingModes, m)
	if i >= 0 && all.isSet(m) != set {
		all ^= 1 << i
	}
	return all, i >= 0
}

// changeTo returns the sequences that lead from these modes to others.
func (all modes) changeTo(others modes) string {
	var sequences strings.Builder
	for _, m := range lastingModes {
		if all.isSet(m) != others.isSet(m) {
			sequences.WriteString(m.sequence(others.isSet(m)))
		}
	}
	return sequences.String()
}

// report is a mode's state as DECRPM has it.
func (all modes) report(m mode) int {
	const unknown, set, reset = 0, 1, 2
	switch lasting := slices.Contains(lastingModes, m); {
	case lasting && all.isSet(m):
		return set
	case lasting || slices.Contains(passingModes, m):
		return reset
	default:
		return unknown
	}
}
