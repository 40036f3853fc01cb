// Package index orders a fleet's rows, so that a list or a sweep costs what it
// finds and not what there is.
package index

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
)

// Index may be used by any number of goroutines.
type Index struct {
	mu       sync.RWMutex
	postings *btree.BTreeG[posting]
	alarms   *btree.BTreeG[alarm]
	census   map[schema.Status]int
}

// posting says that a session has a term, which is something that a list can ask for.
type posting struct{ term, id string }

func (p posting) before(other posting) bool {
	if p.term != other.term {
		return p.term < other.term
	}
	return p.id < other.id
}

type alarm struct {
	at time.Time
	id string
}

func (a alarm) before(other alarm) bool {
	return a.at.Before(other.at) || a.at.Equal(other.at) && a.id < other.id
}

// New returns an index of no rows.
func New() *Index {
	const degree = 32
	return &Index{postings: btree.NewG(degree, posting.before), alarms: btree.NewG(degree, alarm.before), census: map[schema.Status]int{}}
}

const existing, visible = "*", "v"

// wanted returns the terms that a session must all have to match a query.
func wanted(q schema.ListQuery) (terms []string) {
	for _, field := range [...][2]string{{"t", q.Title}, {"p", q.Parent}, {"s", string(q.Status)}} {
		if field[1] != "" {
			terms = append(terms, field[0]+field[1])
		}
	}
	for key, value := range q.Label {
		terms = append(terms, "l"+strconv.Quote(key)+value)
	}
	if !q.Hidden {
		terms = append(terms, visible)
	}
	return terms
}

// termsOf is what the narrowest query that matches the session wants.
func termsOf(s schema.Summary) []string {
	if s.Session == "" {
		return nil
	}
	return append(wanted(schema.ListQuery{Title: s.Title, Parent: s.Parent, Status: s.Status, Label: s.Labels, Hidden: s.Hidden}), existing)
}

// Update replaces the row that the index was last given for an id. The zero Row is none.
func (x *Index) Update(id string, old, now store.Row) {
	had, has := termsOf(old.Summary), termsOf(now.Summary)
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, term := range had {
		if !slices.Contains(has, term) {
			x.postings.Delete(posting{term, id})
		}
	}
	for _, term := range has {
		if !slices.Contains(had, term) {
			x.postings.ReplaceOrInsert(posting{term, id})
		}
	}
	if !old.Due.IsZero() {
		x.alarms.Delete(alarm{old.Due, id})
	}
	if !now.Due.IsZero() {
		x.alarms.ReplaceOrInsert(alarm{now.Due, id})
	}
	if old.Session != "" {
		if x.census[old.Status]--; x.census[old.Status] == 0 {
			delete(x.census, old.Status)
		}
	}
	if now.Session != "" {
		x.census[now.Status]++
	}
}

// Matching yields, in order, the ids after the query's cursor that it matches. Rows may
// change between two of them. The work is at most that of listing its rarest term.
func (x *Index) Matching(q schema.ListQuery) iter.Seq[string] {
	terms := wanted(q)
	if len(terms) == 0 {
		terms = []string{existing}
	}
	return func(yield func(string) bool) {
		// Each term in turn moves id on to the next session that has it, until all agree.
		id, agreed := max(successor(q.Cursor), q.Prefix), 0
		for i := 0; ; i = (i + 1) % len(terms) {
			next, found := x.seek(posting{terms[i], id})
			if !found || !strings.HasPrefix(next, q.Prefix) {
				return
			}
			if next != id {
				id, agreed = next, 0
			}
			if agreed++; agreed == len(terms) {
				if !yield(id) {
					return
				}
				id, agreed = successor(id), 0
			}
		}
	}
}

func successor(id string) string { return id + "\x00" }

// seek returns the first id, from the posting's on, that has its term.
func (x *Index) seek(from posting) (id string, found bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	x.postings.AscendGreaterOrEqual(from, func(p posting) bool {
		id, found = p.id, p.term == from.term
		return false
	})
	return id, found
}

// Due returns the sessions that should have been woken before now, the earliest first.
func (x *Index) Due(now time.Time) (ids []string) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	x.alarms.AscendLessThan(alarm{at: now}, func(a alarm) bool {
		ids = append(ids, a.id)
		return true
	})
	return ids
}

// Census counts the sessions of each status.
func (x *Index) Census() map[schema.Status]int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return maps.Clone(x.census)
}
