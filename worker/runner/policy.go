package runner

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/drover/drover/worker/sandbox"
)

// policyMounts returns those of a CLI's system-wide policy files that the machine has now. It adds
// what their symbolic links lead to, or the CLI would find such a link dangling and go without.
func policyMounts(wanted []sandbox.Mount) []sandbox.Mount {
	var mounts []sandbox.Mount
	for _, mount := range wanted {
		root, err := filepath.EvalSymlinks(mount.Source)
		if err != nil {
			continue
		}
		target := cmp.Or(mount.Target, mount.Source)
		mounts = append(mounts, sandbox.Mount{Source: root, Target: target})
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { // it skips what cannot be read
			destination, notLink := os.Readlink(path)
			source, dangling := filepath.EvalSymlinks(path)
			if notLink != nil || dangling != nil {
				return nil //nolint:nilerr // such a path needs no mount
			}
			if !filepath.IsAbs(destination) {
				destination = filepath.Join(target, filepath.Dir(path[len(root):]), destination)
			}
			if inside, _ := filepath.Rel(target, destination); !filepath.IsLocal(inside) {
				mounts = append(mounts, sandbox.Mount{Source: source, Target: destination})
			}
			return nil
		})
	}
	return mounts
}
