package workspace

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
)

// Selection says which of a copy's files a checkpoint holds.
type Selection struct {
	// StateFiles are the only files and folders of the home that are saved.
	StateFiles []string
	// Workspace is false when the session works in a folder of the user's own.
	Workspace bool
	// Exclude has patterns as in .dockerignore, relative to the workspace.
	Exclude []string
}

func (s Selection) equal(other Selection) bool {
	return s.Workspace == other.Workspace &&
		slices.Equal(s.StateFiles, other.StateFiles) && slices.Equal(s.Exclude, other.Exclude)
}

type verdict int

const (
	skip verdict = iota
	keep
	// passage is a folder that is saved only if something below it is.
	passage
)

// filter is a compiled Selection.
type filter struct {
	source     Selection
	stateFiles []string
	exclude    *patternmatcher.PatternMatcher
	// exceptions are the patterns that start with "!", up to their first wildcard.
	exceptions []string
}

func newFilter(s Selection) (*filter, error) {
	f := &filter{source: Selection{slices.Clone(s.StateFiles), s.Workspace, slices.Clone(s.Exclude)}}
	for _, name := range s.StateFiles {
		if !filepath.IsLocal(name) || path.Clean(name) == "." {
			return nil, fmt.Errorf("state file %q is not inside the home", name)
		}
		f.stateFiles = append(f.stateFiles, path.Clean(name))
	}
	if len(s.Exclude) == 0 {
		return f, nil
	}
	var patterns []string
	for _, pattern := range s.Exclude {
		pattern, exception := strings.CutPrefix(strings.TrimSpace(pattern), "!")
		pattern = path.Clean(strings.TrimLeft(pattern, "/"))
		if exception {
			f.exceptions = append(f.exceptions, pattern[:strings.IndexAny(pattern+"*", `*?[\`)])
			pattern = "!" + pattern
		}
		patterns = append(patterns, pattern)
	}
	var err error
	if f.exclude, err = patternmatcher.New(patterns); err != nil {
		return nil, fmt.Errorf("exclude: %w", err)
	}
	return f, nil
}

// judge decides on a path, given what it returned for the path's folder.
func (f *filter) judge(full []byte, parent patternmatcher.MatchInfo) (verdict, patternmatcher.MatchInfo, error) {
	if string(full[:len(homeName)]) == homeName {
		return f.judgeHome(string(full[len(homeName)+1:])), parent, nil
	}
	if f.exclude == nil {
		return keep, parent, nil
	}
	name := string(full[len(workspaceName)+1:])
	excluded, info, err := f.exclude.MatchesUsingParentResults(name, parent)
	switch {
	case err != nil:
		return skip, info, fmt.Errorf("exclude: %w", err)
	case !excluded:
		return keep, info, nil
	case slices.ContainsFunc(f.exceptions, func(start string) bool {
		return strings.HasPrefix(name, start) || isBelow(start, name)
	}):
		return passage, info, nil
	}
	return skip, info, nil
}

func (f *filter) judgeHome(name string) verdict {
	result := skip
	for _, allowed := range f.stateFiles {
		if name == allowed || isBelow(name, allowed) {
			return keep
		}
		if isBelow(allowed, name) {
			result = passage
		}
	}
	return result
}

func isBelow(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && strings.HasPrefix(rest, "/")
}
