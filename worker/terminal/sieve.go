package terminal

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"

	"github.com/drover/drover/schema"
)

const (
	// maxCount bounds a sequence's numbers, and with them the work that it causes.
	maxCount = 999
	// maxMarks bounds the combining marks on one character.
	maxMarks = 16

	drawingControls = "\a\b\t\n\v\f\r\x0e\x0f"
	// These are the final bytes of the CSI and ESC sequences that only draw.
	drawingCSI = "@ABCDEFGHIJKLMPSTXZ`abdefgsu"
	drawingESC = "78DEHM"
)

// state is what a screen's cells do not show.
type state struct {
	size  schema.Size
	modes modes
	pen   uv.Style
	// margins and cursorShape are the sequences that last set them.
	margins, cursorShape string
}

// sieve rewrites a program's output so that it holds only whole characters and
// whole, known sequences that draw or set a mode. Titles, the clipboard, images and
// questions never reach a viewer's terminal.
type sieve struct {
	state
	parser  *ansi.Parser
	kept    []byte
	marks   int
	answers []byte
	// cursorQuestion is "[" or "[?" if sift has stopped at a question for the cursor.
	cursorQuestion string
}

func (s *sieve) init(size schema.Size) {
	s.size, s.parser = size, new(ansi.Parser)
	s.parser.SetParamsSize(parser.MaxParamsSize)
	s.parser.SetDataSize(16)
	s.parser.SetHandler(ansi.Handler{Print: s.print, Execute: s.execute, HandleCsi: s.csi, HandleEsc: s.esc, HandleOsc: s.osc})
}

// sift returns what is kept, until the next call, and what it has not read.
func (s *sieve) sift(data []byte) (kept, rest []byte) {
	s.kept, s.cursorQuestion = s.kept[:0], ""
	for i, b := range data {
		if s.parser.Advance(b); s.cursorQuestion != "" {
			return s.kept, data[i+1:]
		}
	}
	return s.kept, nil
}

func (s *sieve) takeAnswers() (answers []byte) {
	answers, s.answers = s.answers, nil
	return answers
}

func (s *sieve) print(r rune) {
	if r < utf8.RuneSelf || !unicode.In(r, unicode.M, unicode.Cf) {
		s.marks = 0
	} else {
		s.marks++
	}
	if !unicode.IsControl(r) && s.marks <= maxMarks {
		s.kept = utf8.AppendRune(s.kept, r)
	}
}

func (s *sieve) execute(b byte) {
	if strings.IndexByte(drawingControls, b) >= 0 {
		s.kept = append(s.kept, b)
	}
}

func (s *sieve) keep(sequence string) { s.kept = append(s.kept, sequence...) }

func (s *sieve) esc(cmd ansi.Cmd) {
	switch between, final := cmd.Intermediate(), cmd.Final(); {
	case (between == '(' || between == ')') && (final == '0' || final == 'B'):
		s.kept = append(s.kept, ansi.ESC, between, final)
	case between != 0:
	case strings.IndexByte(drawingESC, final) >= 0:
		s.kept = append(s.kept, ansi.ESC, final)
	case final == '=' || final == '>':
		s.setMode(modeKeypad, final == '=')
	case final == 'c':
		s.softReset()
		s.keep(s.modes.changeTo(0) + ansi.CursorHomePosition + ansi.EraseEntireScreen)
		s.modes = 0
	}
}

func (s *sieve) softReset() {
	s.pen, s.margins = uv.Style{}, ""
	s.keep(ansi.ResetStyle + "\x0f\x1b(B" + ansi.SaveCursor + "\x1b[r" + ansi.RestoreCursor)
}

func (s *sieve) csi(cmd ansi.Cmd, params ansi.Params) {
	first, _, _ := params.Param(0, 0)
	prefix, between, final := cmd.Prefix(), cmd.Intermediate(), cmd.Final()
	switch plain := prefix == 0 && between == 0; {
	case plain && final == 'm':
		uv.ReadStyle(params, &s.pen)
		s.kept = appendCSI(s.kept, params, "m")
	case plain && final == 'r':
		s.margins = string(appendCSI(nil, params, "r"))
		s.keep(s.margins)
	case plain && strings.IndexByte(drawingCSI, final) >= 0:
		s.kept = appendCSI(s.kept, params, string(final))
	case plain && (final == 'h' || final == 'l') && first == 4:
		s.setMode(modeInsert, final == 'h')
	case prefix == '?' && between == 0 && (final == 'h' || final == 'l'):
		for _, param := range params {
			s.setMode(privateMode(param.Param(0)), final == 'h')
		}
	case prefix == 0 && between == ' ' && final == 'q':
		s.cursorShape = string(appendCSI(nil, params, " q"))
		s.keep(s.cursorShape)
	case prefix == 0 && between == '!' && final == 'p':
		s.softReset()
		s.setMode(modeInsert, false)
		s.setMode(modeCursor, true)
	default:
		s.question(prefix, between, final, first)
	}
}

func (s *sieve) setMode(name mode, set bool) {
	if slices.Contains(passingModes, name) {
		s.keep(name.sequence(set))
	} else if changed, known := s.modes.with(name, set); known {
		s.modes = changed
		s.keep(name.sequence(set))
	}
}

func (s *sieve) question(prefix, between, final byte, first int) {
	answer := func(format string, args ...any) { s.answers = fmt.Appendf(s.answers, format, args...) }
	switch {
	case prefix == '?' && between == '$' && final == 'p':
		answer("\x1b[?%d;%d$y", first, s.modes.report(privateMode(first)))
	case between != 0:
	case prefix == 0 && final == 'c' && first == 0:
		answer("\x1b[?62;22c")
	case prefix == '>' && final == 'c' && first == 0:
		answer("\x1b[>1;10;0c")
	case prefix == 0 && final == 'n' && first == 5:
		answer("\x1b[0n")
	case prefix == 0 && final == 'n' && first == 6:
		s.cursorQuestion = "["
	case prefix == '?' && final == 'n' && first == 6:
		s.cursorQuestion = "[?"
	case prefix == 0 && final == 't' && first == 18:
		answer("\x1b[8;%d;%dt", s.size.Rows, s.size.Cols)
	}
}

func (s *sieve) osc(_ int, data []byte) {
	switch string(data) {
	case "10;?":
		s.answers = append(s.answers, "\x1b]10;rgb:ffff/ffff/ffff\x1b\\"...)
	case "11;?":
		s.answers = append(s.answers, "\x1b]11;rgb:0000/0000/0000\x1b\\"...)
	}
}

func appendCSI(to []byte, params ansi.Params, end string) []byte {
	to = append(to, ansi.ESC, '[')
	for i, param := range params {
		if value := param.Param(-1); value >= 0 {
			to = strconv.AppendInt(to, int64(min(value, maxCount)), 10)
		}
		switch {
		case i == len(params)-1:
		case param.HasMore():
			to = append(to, ':')
		default:
			to = append(to, ';')
		}
	}
	return append(to, end...)
}
