package changes

import (
	"io/fs"
	"path"
	"strings"

	"github.com/drover/drover/schema"
)

const worktreesDir = ".git/worktrees"

// worktree is a linked worktree of the workspace's repository, such as Claude Code makes under .claude/worktrees.
type worktree struct {
	name string
	// recorded is the folder that git has on record.
	recorded string
	// dir is its folder in the workspace, or "" if it is elsewhere or gone.
	dir string
}

func (w worktree) gitDir() string { return path.Join(worktreesDir, w.name) }

func (s *scratch) findWorktrees() (found []worktree) {
	if !s.isDir(worktreesDir) {
		return nil
	}
	entries, _ := fs.ReadDir(s.files.FS(), worktreesDir) // then git knows of none either
	for _, entry := range entries {
		linked := worktree{name: entry.Name()}
		dotGit := s.readLine(linked.gitDir() + "/gitdir")
		if dotGit == "" {
			continue
		}
		if !path.IsAbs(dotGit) {
			dotGit = s.absolute(linked.gitDir(), dotGit)
		}
		linked.recorded = path.Dir(dotGit)
		// The record is from where the workspace was then, so any end of it may be the path from its top.
		for rest := linked.recorded; linked.dir == "" && strings.Contains(rest, "/"); {
			_, rest, _ = strings.Cut(rest, "/")
			if strings.HasSuffix(s.readLine(rest+"/.git"), "/worktrees/"+linked.name) {
				linked.dir = rest
			}
		}
		found = append(found, linked)
	}
	return found
}

// mergeWorktrees brings what was changed in each linked worktree to the same files at the top.
// known has the trees of those that the baseline knew, with "" for one that was not in the workspace.
func (c *checkout) mergeWorktrees(known map[string]string) error {
	for _, linked := range c.scratch.worktrees {
		start, isKnown := known[linked.name]
		var err error
		switch {
		case linked.dir != "":
			err = c.mergeWorktree(linked, start)
		case !isKnown:
			reason := "this worktree is outside the workspace or was removed, so what was done only there is not known"
			c.omitted = append(c.omitted, schema.Omission{Path: linked.recorded, Reason: reason})
		}
		if isExit(err) {
			c.omit(linked.dir, "this worktree cannot be compared: %v", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// mergeWorktree takes the tree that the worktree started from, or "" to find it.
func (c *checkout) mergeWorktree(linked worktree, start string) error {
	repo, err := c.scratch.open(linked.dir, linked.gitDir(), ".git")
	if err == nil && start == "" {
		start, err = c.forkPoint(repo)
	}
	if err != nil {
		return err
	}
	files, err := c.scratch.scan(repo, baseline{tree: start, statIndex: repo.statIndex()})
	if err != nil {
		return err
	}
	c.omitted = append(c.omitted, files.omitted...)
	changed, err := files.changes()
	if err != nil || len(changed) == 0 {
		return err
	}
	ours, err := c.entries()
	if err != nil {
		return err
	}
	var merged []change
	for _, theirs := range changed {
		result, clean, err := c.mergeEntry(ours[theirs.path], theirs)
		if err != nil {
			return err
		}
		if clean {
			merged = append(merged, change{theirs.path, ours[theirs.path], result})
		} else {
			c.omit(path.Join(linked.dir, theirs.path), conflictReason, theirs.path)
		}
	}
	merged, blocked := splitBlocked(ours, merged)
	for _, name := range blocked {
		c.omit(path.Join(linked.dir, name), conflictReason, name)
	}
	return c.apply(merged)
}

const conflictReason = "this change in a worktree conflicts with %s as the patch has it"

// forkPoint is the newest commit of a worktree that is not its own work: it either began with it, or
// shares it with the top. Claude Code starts a worktree from the default branch, whatever is checked out.
func (c *checkout) forkPoint(linked *repository) (string, error) {
	if linked.head == "" {
		return c.scratch.emptyTree, nil
	}
	args := []string{"merge-base", linked.head}
	if c.repo.head != "" {
		args = append(args, c.repo.head)
	}
	// A line of the reflog begins with the old commit and the new.
	first := strings.Fields(c.scratch.readLine(linked.gitDir + "/logs/HEAD"))
	if len(first) > 1 && isID(first[1]) {
		args = append(args, first[1])
	}
	id, err := linked.history(args...).line()
	if isExit(err) {
		return "", exitError("it shares no commit with the workspace")
	}
	return id, err
}

func isID(text string) bool {
	return len(text) >= 40 && strings.Trim(text, "0123456789abcdef") == ""
}

// mergeScript takes a folder and three blobs: ours, the common one and theirs. It fails on a conflict.
const mergeScript = `
mkdir "$1"
cd "$1"
git cat-file blob "$2" >ours
git cat-file blob "$3" >base
git cat-file blob "$4" >theirs
git merge-file --quiet ours base theirs
GIT_ALTERNATE_OBJECT_DIRECTORIES= git hash-object -w --no-filters ours`

func (c *checkout) mergeEntry(ours entry, theirs change) (result entry, clean bool, err error) {
	result, clean = mergeValue(ours, theirs.old, theirs.new)
	if clean || !ours.isFile() || !theirs.old.isFile() || !theirs.new.isFile() {
		return result, clean, nil
	}
	// A file has only two modes, so they cannot conflict.
	result.mode, _ = mergeValue(ours.mode, theirs.old.mode, theirs.new.mode)
	result.id, clean = mergeValue(ours.id, theirs.old.id, theirs.new.id)
	if clean {
		return result, true, nil
	}
	result.id, err = c.script(mergeScript, c.scratch.newPath(), ours.id, theirs.old.id, theirs.new.id).line()
	if isExit(err) {
		return ours, false, nil
	}
	return result, err == nil, err
}

// mergeValue takes the side that has changed, and fails if the two have changed differently.
func mergeValue[T comparable](ours, base, theirs T) (result T, clean bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

// splitBlocked takes out the new files that would replace a folder, or need a file to be one.
func splitBlocked(entries map[string]entry, changes []change) (free []change, blocked []string) {
	for _, change := range changes {
		if !change.new.exists() {
			delete(entries, change.path)
		}
	}
	files, folders := map[string]bool{}, map[string]bool{}
	for name := range entries {
		files[name] = true
		for dir := path.Dir(name); dir != "." && !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	for _, change := range changes {
		if change.new.exists() && (folders[change.path] || liesIn(files, path.Dir(change.path))) {
			blocked = append(blocked, change.path)
		} else {
			free = append(free, change)
		}
	}
	return free, blocked
}
