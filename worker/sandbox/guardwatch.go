package sandbox

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"
	"time"
)

const (
	// The paths are polled, since a desktop has often used up its inotify watches.
	watchEvery   = 10 * time.Millisecond
	watchPerPath = time.Millisecond
	// maxRestores bounds the moments in which git on the host could be misled.
	maxRestores = 10
)

// keep has a symbolic link keep its text or, for "", a path stay missing.
func (g *guard) keep(path, linkText string) {
	if g.exposed(path) {
		g.unmountable[path] = linkText
		g.pin(filepath.Dir(path))
	}
}

// watch puts back what cannot be mounted, until release. It kills a sandbox that persists in changing it.
func (g *guard) watch(kill func()) {
	if g == nil || len(g.unmountable) == 0 {
		return
	}
	g.watcher.Go(func() {
		ticker := time.NewTicker(max(watchEvery, watchPerPath*time.Duration(len(g.unmountable))))
		defer ticker.Stop()
		for restores := 0; restores < maxRestores; {
			select {
			case <-g.released:
				return
			case <-ticker.C:
			}
			// A failure counts as a change, and release reports one that lasts.
			if changed, _ := g.restoreAll(); changed {
				restores++
			}
		}
		kill()
	})
}

func (g *guard) restoreAll() (changed bool, err error) {
	for path, linkText := range g.unmountable {
		name := g.name(path)
		text, readErr := g.root.Readlink(name)
		intact := text == linkText && (readErr == nil || errors.Is(readErr, fs.ErrNotExist))
		if intact || !g.writable(path) {
			continue
		}
		changed = true
		err = errors.Join(err, g.restore(name, linkText))
	}
	return changed, err
}

// restore keeps what it finds under another name, since the user may have put it there.
func (g *guard) restore(name, linkText string) error {
	if dir, err := g.root.Stat(filepath.Dir(name)); err == nil && dir.Mode()&0o700 != 0o700 {
		_ = g.root.Chmod(filepath.Dir(name), dir.Mode()|0o700) // the rename tells of a failure
	}
	if err := g.root.Rename(name, name+".set-aside-"+rand.Text()[:8]); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if linkText == "" {
		return nil
	}
	return g.root.Symlink(linkText, name)
}
