package harness

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
)

// MaxLineSize bounds one line of an agent's protocol.
const MaxLineSize = 64 << 20

// Line is one line, without its end.
type Line struct {
	Data []byte
	// TooLong says that the line was over the limit. It has no Data.
	TooLong bool
}

// Lines yields lines, each in memory of its own, until the reader ends or fails.
// It holds no more than limit bytes of any.
func Lines(r io.Reader, limit int) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		buffered := bufio.NewReaderSize(r, 64<<10)
		var pieces [][]byte
		size := 0
		for {
			piece, err := buffered.ReadSlice('\n')
			piece = bytes.TrimSuffix(piece, []byte("\n"))
			if size += len(piece); size > limit {
				pieces = nil
			} else {
				pieces = append(pieces, bytes.Clone(piece))
			}
			if errors.Is(err, bufio.ErrBufferFull) {
				continue
			}
			if size > 0 && !yield(Line{Data: bytes.Join(pieces, nil), TooLong: size > limit}) || err != nil {
				return
			}
			pieces, size = nil, 0
		}
	}
}
