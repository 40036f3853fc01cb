package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/testenv"
)

var (
	root, _ = filepath.Abs("../..")
	// builtDir holds the programs. Profiles are read with the drover that is there.
	builtDir     = filepath.Join(root, ".tools", "bench")
	droverBinary = filepath.Join(builtDir, "drover")
	echoAgent    = filepath.Join(builtDir, "echo-agent")
)

func buildPrograms() error {
	if err := build(echoAgent, "./testenv/cmd/echo-agent"); err != nil {
		return err
	}
	switch {
	case *droverFlag != "":
		droverBinary = fromRoot(*droverFlag)
		return nil
	case *profileFlag == "":
		return build(droverBinary, "./cmd/drover")
	}
	overlay := filepath.Join(builtDir, "overlay.json")
	data, err := json.Marshal(struct{ Replace map[string]string }{
		map[string]string{fromRoot("cmd/drover/profiler.go"): fromRoot("testenv/bench/testdata/profiler.go")},
	})
	droverBinary += "-profiled"
	return cmp.Or(err, os.MkdirAll(fromRoot(*profileFlag), 0o755), os.WriteFile(overlay, data, 0o600),
		build(droverBinary, "-overlay", overlay, "./cmd/drover"))
}

func fromRoot(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(root, path)
}

// build compiles as `make build` does.
func build(binary string, args ...string) error {
	command := exec.Command("go", append([]string{"build", "-o", binary}, args...)...)
	command.Dir, command.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", binary, err, output)
	}
	return nil
}

func profilePrefix(b *testing.B, worker string) string {
	row := strings.ReplaceAll(strings.TrimPrefix(b.Name(), "Benchmark"), "/", "-")
	return filepath.Join(fromRoot(*profileFlag), row+"-"+worker+".")
}

// profileEnv tells a worker where its profiles go.
func profileEnv(b *testing.B, worker string) []string {
	if *profileFlag == "" {
		return nil
	}
	return []string{"BENCH_PROFILE=" + profilePrefix(b, worker), fmt.Sprint("BENCH_TRACE=", *traceFlag)}
}

// profile has the workers profile themselves until stop is called, if -profile is set.
func (f *fleet) profile() (stop func()) {
	b := f.b
	if *profileFlag == "" {
		return func() {}
	}
	toggle := func(on bool) {
		for _, w := range f.workers {
			running := profilePrefix(b, w.Name) + "running"
			if on {
				check(b, os.RemoveAll(running))
			}
			w.Signal(syscall.SIGUSR1)
			testenv.Eventually(b, func() error {
				if _, err := os.Stat(running); (err == nil) != on {
					return errors.New("the worker's profiler does not answer")
				}
				return nil
			})
		}
	}
	toggle(true)
	return func() { toggle(false) }
}
