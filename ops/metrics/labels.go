package metrics

import (
	"sync"
	"unicode/utf8"
)

const (
	// other stands for each value that a label has no room for.
	other        = "other"
	maxLabelSize = 128
)

// vocabulary bounds a label whose values come from outside: it has those that it
// began with, and the first few more that it meets.
type vocabulary struct {
	mu    sync.Mutex
	known map[string]bool
	room  int
}

func newVocabulary(room int, values ...string) *vocabulary {
	v := &vocabulary{known: map[string]bool{}, room: room}
	for _, value := range values {
		v.known[value] = true
	}
	return v
}

func (v *vocabulary) label(value string) string {
	if value == "" || len(value) > maxLabelSize || !utf8.ValidString(value) {
		return other
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.known[value] {
		if v.room == 0 {
			return other
		}
		v.known[value], v.room = true, v.room-1
	}
	return value
}
