package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"

	"github.com/drover/drover/schema"
)

// TooLargeError says that the selected files pass a limit of a checkpoint, and where they are.
type TooLargeError struct {
	// Fullness is how many times the limit they take.
	Fullness float64
	detail   string
}

func (e *TooLargeError) Error() string { return e.detail }

// errOverLimit ends a scan, before its memory grows any further.
var errOverLimit = errors.New("the files pass a limit")

const (
	maxLargestNamed = 5
	// leastShare is the part of a limit that a path must take to be named.
	leastShare = 0.02
)

// bulk is what a path and all below it count towards the limits.
type bulk struct {
	path                    string
	bytes, files, indexSize int64
}

func (b *bulk) add(other bulk) {
	b.bytes += min(other.bytes, 1<<62-b.bytes) // sparse files can be of any size
	b.files += other.files
	b.indexSize += other.indexSize
}

// survey is a walk that finds what takes the room.
type survey struct {
	*capture
	tooDeep string
}

// explainSize measures files that are over a limit.
func (c *capture) explainSize() error {
	s := &survey{capture: c}
	var total bulk
	var largest []bulk
	for _, name := range c.filter.roots() {
		if dir, err := c.top.enter(name, ownerList); err == nil {
			size, parts := s.folder(dir, name, patternmatcher.MatchInfo{})
			dir.close()
			total.add(size)
			largest = append(largest, parts...)
		}
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if s.tooDeep != "" && s.share(total) <= 1 {
		return &TooLargeError{1, fmt.Sprintf("they are nested over %d folders deep in %s", maxDepth, showPath(s.tooDeep))}
	}
	detail := fmt.Sprintf("they are too large: %s, where the limit is %s",
		schema.FormatSize(total.bytes), schema.FormatSize(c.disk.MaxCheckpointBytes))
	if total.indexSize > maxIndexSize {
		detail = fmt.Sprintf("they are too many: %d, whose names pass the limit of %s", total.files, schema.FormatSize(maxIndexSize))
	}
	return &TooLargeError{s.share(total), detail + s.name(largest)}
}

func (s *survey) share(size bulk) float64 {
	return max(float64(size.bytes)/float64(s.disk.MaxCheckpointBytes), float64(size.indexSize)/maxIndexSize)
}

func (s *survey) name(largest []bulk) string {
	slices.SortStableFunc(largest, func(a, b bulk) int { return cmp.Compare(s.share(b), s.share(a)) })
	var names []string
	for _, part := range largest[:min(len(largest), maxLargestNamed)] {
		size := schema.FormatSize(part.bytes)
		if part.files > 1 {
			size += fmt.Sprintf(" in %d files", part.files)
		}
		names = append(names, fmt.Sprintf("%s (%s)", showPath(part.path), size))
	}
	if len(names) == 0 {
		return ""
	}
	return "; the largest are " + strings.Join(names, ", ")
}

// folder returns a folder's bulk, and the paths that best account for it: a few below it
// if they make up half of it, or else itself. It passes over what it cannot read.
func (s *survey) folder(dir folder, path string, matches patternmatcher.MatchInfo) (total bulk, largest []bulk) {
	total.path = path
	names, _ := dir.names(s.buf)
	if strings.Count(path, "/") >= maxDepth && len(names) > 0 {
		s.tooDeep = path
		return total, nil
	}
	var explained bulk
	for _, name := range names {
		size, parts := s.visit(dir, name, path+"/"+name, matches)
		total.add(size)
		largest = append(largest, parts...)
		for _, part := range parts {
			explained.add(part)
		}
	}
	switch {
	case s.share(total) < leastShare:
		return total, nil
	case s.share(explained) < s.share(total)/2, len(largest) > maxLargestNamed && strings.Contains(path, "/"):
		return total, []bulk{total}
	default:
		return total, largest
	}
}

func (s *survey) visit(dir folder, name, path string, parent patternmatcher.MatchInfo) (total bulk, largest []bulk) {
	verdict, matches, _ := s.filter.judge([]byte(path), parent)
	if verdict != keep && verdict != passage || s.ctx.Err() != nil {
		return bulk{}, nil
	}
	found, err := dir.stat(name)
	if err != nil || verdict == passage && !found.isFolder() {
		return bulk{}, nil
	}
	if !found.isFolder() {
		total = bulk{path: path, bytes: found.Size, files: 1}
	} else if sub, err := dir.enterKnown(name, found.Mode, ownerList); err == nil {
		total, largest = s.folder(sub, path, matches)
		sub.close()
	}
	total.indexSize += int64(len(path)) + entrySize
	if !found.isFolder() && s.share(total) >= leastShare {
		largest = []bulk{total}
	}
	return total, largest
}
