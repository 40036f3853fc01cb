package workspace

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"

	"github.com/drover/drover/schema"
)

// Selection says which of a copy's files a checkpoint holds.
type Selection struct {
	// Home saves the home, less caches, well-known credential files and OwnFolders.
	Home bool
	// OwnFolders are the paths in the home that belong to the agent's CLI or to Drover. They
	// are not saved, and not reported as left behind either.
	OwnFolders []string
	// StateFiles are files and folders of the home that are saved in any case.
	StateFiles []string
	// Workspace is false when the session works in a folder of the user's own.
	Workspace bool
	// Exclude has patterns as in .dockerignore, relative to the workspace.
	Exclude []string
}

func (s Selection) equal(other Selection) bool {
	return s.Home == other.Home && s.Workspace == other.Workspace && slices.Equal(s.OwnFolders, other.OwnFolders) &&
		slices.Equal(s.StateFiles, other.StateFiles) && slices.Equal(s.Exclude, other.Exclude)
}

type verdict int

const (
	// skip is a path that is not saved, and that nobody would miss.
	skip verdict = iota
	// leaveBehind is a path that is not saved, and is reported.
	leaveBehind
	keep
	// passage is a folder that is saved only if something below it is.
	passage
)

// filter is a compiled Selection.
type filter struct {
	source                 Selection
	stateFiles, ownFolders []string
	exclude                *patternmatcher.PatternMatcher
	// exceptions are the patterns that start with "!", up to their first wildcard.
	exceptions []string
}

func newFilter(s Selection) (f *filter, err error) {
	f = &filter{source: s}
	f.source.OwnFolders = slices.Clone(s.OwnFolders)
	f.source.StateFiles = slices.Clone(s.StateFiles)
	f.source.Exclude = slices.Clone(s.Exclude)
	if f.stateFiles, err = cleanHomePaths(s.StateFiles); err != nil {
		return nil, err
	}
	if f.ownFolders, err = cleanHomePaths(s.OwnFolders); err != nil {
		return nil, err
	}
	var patterns []string
	for _, pattern := range s.Exclude {
		pattern, err := schema.CleanExclude(pattern)
		if err != nil {
			continue // a stored session can have one, and its files must still be saved
		}
		if name, exception := strings.CutPrefix(pattern, "!"); exception {
			f.exceptions = append(f.exceptions, name[:strings.IndexAny(name+"*", `*?[\`)])
		}
		patterns = append(patterns, pattern)
	}
	if len(patterns) == 0 {
		return f, nil
	}
	if f.exclude, err = patternmatcher.New(patterns); err != nil {
		return nil, fmt.Errorf("exclude: %w", err)
	}
	return f, nil
}

func cleanHomePaths(names []string) (clean []string, err error) {
	for _, name := range names {
		if !filepath.IsLocal(name) || path.Clean(name) == "." {
			return nil, fmt.Errorf("%q is not inside the home", name)
		}
		clean = append(clean, path.Clean(name))
	}
	return clean, nil
}

// roots names the folders of a copy that have something to save.
func (f *filter) roots() (names []string) {
	if f.source.Home || len(f.stateFiles) > 0 {
		names = append(names, homeName)
	}
	if f.source.Workspace {
		names = append(names, workspaceName)
	}
	return names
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
	return leaveBehind, info, nil
}

func isBelow(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && strings.HasPrefix(rest, "/")
}
