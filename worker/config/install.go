package config

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/worker/sandbox"
)

// lookPath finds a program by its absolute path, or by its name on the worker's PATH.
func lookPath(program string, getenv func(string) string) (string, error) {
	if filepath.IsAbs(program) {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("%s is not a program that can be run", program)
		}
		return program, nil
	}
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		if found, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(dir) {
			return found, nil
		}
	}
	return "", fmt.Errorf("%q is not on PATH", program)
}

// install shows the agent's sandbox what a command needs, and returns the command
// as it is run there.
func (a *Agent) install(command []string, getenv func(string) string) ([]string, error) {
	program, err := filepath.EvalSymlinks(command[0])
	if err != nil {
		return command, err
	}
	return append([]string{program}, command[1:]...), a.showProgram(program, getenv)
}

func (a *Agent) showProgram(program string, getenv func(string) string) error {
	files := program
	// The outermost tree, since a package's dependencies can lie at any level.
	if before, _, found := strings.Cut(program, "/node_modules/"); found {
		files = before + "/node_modules"
	}
	a.show(files, files)

	name, err := interpreterOf(program)
	if name == "" {
		return err
	}
	found, err := lookPath(name, getenv)
	if err != nil {
		return fmt.Errorf("the interpreter of %s: %w", program, err)
	}
	interpreter, err := filepath.EvalSymlinks(found)
	if err != nil {
		return err
	}
	a.show(interpreter, found)
	for _, dir := range ownLibraries(interpreter) {
		a.show(filepath.Join(filepath.Dir(interpreter), dir), filepath.Join(filepath.Dir(found), dir))
	}
	if !filepath.IsAbs(name) {
		a.putOnPath(filepath.Dir(found), getenv)
	}
	return nil
}

// ownLibraries lists the folders, relative to its own, that a program loads
// libraries from, as the Node.js of conda does.
func ownLibraries(program string) (dirs []string) {
	file, err := elf.Open(program)
	if err != nil {
		return nil
	}
	defer file.Close()
	older, _ := file.DynString(elf.DT_RPATH)
	newer, _ := file.DynString(elf.DT_RUNPATH)
	for _, entry := range filepath.SplitList(strings.Join(append(older, newer...), ":")) {
		dir, relative := strings.CutPrefix(entry, "$ORIGIN/")
		if _, err := os.Stat(filepath.Join(filepath.Dir(program), dir)); relative && err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// interpreterOf reads a script's #! line. It returns "" for a native program.
func interpreterOf(program string) (string, error) {
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 256))
	line, _, _ := bytes.Cut(start, []byte("\n"))
	line, isScript := bytes.CutPrefix(line, []byte("#!"))
	if isScript {
		for word := range strings.FieldsSeq(string(line)) {
			// Past env, its options and its variables.
			if filepath.Base(word) != "env" && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
				return word, nil
			}
		}
	}
	return "", err
}

// isSystem reports whether every sandbox has the path.
func isSystem(path string) bool {
	return slices.ContainsFunc([]string{"/usr", "/bin", "/sbin"}, func(dir string) bool { return inside(path, dir) })
}

func inside(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

// show mounts source read-only, unless the sandbox has the target already.
func (a *Agent) show(source, target string) {
	if isSystem(target) || slices.ContainsFunc(a.Mounts, func(m sandbox.Mount) bool {
		return m.Source == m.Target && inside(target, m.Target)
	}) {
		if source != target {
			a.show(source, source) // the target is a link to it
		}
		return
	}
	a.Mounts = append(a.Mounts, sandbox.Mount{Source: source, Target: target})
}

func (a *Agent) putOnPath(dir string, getenv func(string) string) {
	path := sandbox.DefaultPath
	if !a.Sandboxed {
		path = getenv("PATH")
	}
	own := slices.IndexFunc(a.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
	if own >= 0 {
		path = strings.TrimPrefix(a.Env[own], "PATH=")
	}
	if slices.Contains(filepath.SplitList(path), dir) {
		return
	}
	if own >= 0 {
		a.Env = slices.Delete(a.Env, own, own+1)
	}
	a.Env = append(a.Env, "PATH="+strings.TrimSuffix(dir+":"+path, ":"))
}
