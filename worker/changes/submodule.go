package changes

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
)

// maxListedFiles is how many of a submodule's changed files are omitted by name. With more, its folder is.
const maxListedFiles = 20

// scanSubmodules returns the changes of submodules' commits, and the folders whose files are not this repository's.
//
// The baseline has only a submodule's commit, and whoever applies the patch may not have its files. So
// changes to those are omitted, as is a commit that only this workspace has. Any other nested
// repository is just files, even if the agent has added it to git.
func (c *checkout) scanSubmodules(old map[string]entry) (moved []change, separate map[string]bool, err error) {
	names, err := c.findSubmodules(old)
	if err != nil {
		return nil, nil, err
	}
	separate = map[string]bool{}
	for _, name := range names {
		next, err := c.scanSubmodule(name, old[name])
		if err != nil {
			return nil, nil, err
		}
		// A new submodule whose commit cannot be named is still no set of new files.
		separate[name] = next.exists() || !old[name].isGitlink()
		if next != old[name] && (next.exists() || old[name].isGitlink()) {
			moved = append(moved, change{name, old[name], next})
		}
	}
	return moved, separate, nil
}

func (c *checkout) findSubmodules(old map[string]entry) ([]string, error) {
	found := map[string]bool{}
	declared, err := c.scratch.readConfig(c.inWorkspace(".gitmodules"))
	for key, name := range declared {
		if strings.HasSuffix(key, ".path") && c.repo.index[name].isGitlink() && !c.base.whole {
			found[name] = true
		}
	}
	// A submodule whose files the baseline has is compared file by file.
	for name := range old {
		for dir := path.Dir(name); dir != "." && len(found) > 0; dir = path.Dir(dir) {
			delete(found, dir)
		}
	}
	for name, recorded := range old {
		if recorded.isGitlink() {
			found[name] = true
		}
	}
	return slices.Sorted(maps.Keys(found)), err
}

// scanSubmodule returns the entry that a submodule is to have.
func (c *checkout) scanSubmodule(name string, old entry) (entry, error) {
	dir, own := c.inWorkspace(name), c.repo.index[name]
	if !old.isGitlink() {
		old = entry{}
	}
	if !c.scratch.isDir(dir) {
		if own.sparse {
			return old, nil
		}
		return entry{}, nil
	}
	inner, err := c.scratch.openSubmodule(dir)
	switch {
	case err != nil:
		return old, err
	case inner != nil && c.base.whole:
		return entry{}, nil
	case inner != nil:
		return c.scanFetched(name, old, inner)
	case !own.isGitlink() && len(c.repo.index) > 0:
		return entry{}, nil // it has become an ordinary folder
	}
	if files, _ := fs.ReadDir(c.scratch.files.FS(), dir); len(files) > 0 {
		c.omit(name, "it has files, but is a submodule with no repository to compare them with")
	}
	if own.isGitlink() && own.entry != old {
		c.omit(name, movedReason, own.id)
		return own.entry, nil
	}
	return old, nil
}

const movedReason = "the patch moves this submodule to commit %s, which only git apply --index records"

// openSubmodule returns nil for a folder that holds no repository with a commit.
func (s *scratch) openSubmodule(dir string) (*repository, error) {
	gitDir := dir + "/.git"
	if target, isLink := strings.CutPrefix(s.readLine(gitDir), "gitdir: "); isLink {
		gitDir = path.Join(dir, target)
		if path.IsAbs(target) {
			gitDir = strings.TrimPrefix(target, s.absolute()+"/")
		}
	}
	if !s.isDir(gitDir) {
		return nil, nil
	}
	repo, err := s.open(dir, gitDir, gitDir)
	if err != nil || repo.head == "" {
		return nil, err
	}
	return repo, nil
}

func (c *checkout) scanFetched(name string, old entry, inner *repository) (entry, error) {
	next := old
	if inner.head != old.id {
		published, err := inner.isPublished()
		if err != nil {
			return old, err
		}
		if published {
			next = entry{modeGitlink, inner.head}
			c.omit(name, movedReason, inner.head)
		} else {
			c.omit(name, "this submodule is at commit %s, which has not been pushed", inner.head)
		}
	}
	base := baseline{tree: inner.head, statIndex: inner.statIndex()}
	if next.exists() && c.scratch.holdsTree(next.id) {
		base.tree = next.id
	}
	files, err := c.scratch.scan(inner, base)
	var changed []change
	if err == nil {
		changed, err = files.changes()
	}
	switch {
	case isExit(err):
		c.omit(name, "this submodule cannot be compared: %v", err)
		return next, nil
	case err != nil:
		return old, err
	case len(changed) > maxListedFiles:
		c.omit(name, "%d files are changed inside this submodule", len(changed))
	default:
		for _, file := range changed {
			// An inner submodule has a reason of its own.
			named := func(o schema.Omission) bool { return o.Path == files.inWorkspace(file.path) }
			if !slices.ContainsFunc(files.omitted, named) {
				c.omit(path.Join(name, file.path), "it is changed inside the submodule %s", inner.dir)
			}
		}
	}
	c.omitted = append(c.omitted, files.omitted...)
	return next, nil
}

// isPublished says whether a remote's branch holds the repository's commit.
func (r *repository) isPublished() (bool, error) {
	remotes, err := r.resolve("--remotes")
	if err != nil {
		return false, err
	}
	revisions := []string{r.head}
	for _, id := range remotes {
		revisions = append(revisions, "^"+id)
	}
	own, err := r.history("rev-list", "--max-count=1", "--stdin").given("\n", revisions...).line()
	if isExit(err) {
		return false, nil
	}
	return own == "", err
}
