package workspace

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func BenchmarkSaveUnchanged(b *testing.B) {
	r := newRig(b)
	for _, path := range []string{"home/state.json", "home/.agent/sessions/log", "workspace/a", "workspace/b/c"} {
		r.write(path, "text")
	}
	r.save()
	b.ReportAllocs()
	for b.Loop() {
		r.save()
	}
}

func run(b *testing.B, dir string, command ...string) {
	cmd := exec.CommandContext(b.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	if output, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", command[0], err, output)
	}
}

// largeRepository has 20,000 source files of 4 KiB on average, in 1,000 folders.
func largeRepository(b *testing.B) *rig {
	r := newRig(b)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		var text strings.Builder
		for size := random.IntN(8 << 10); text.Len() < size; {
			fmt.Fprintf(&text, "\tvalue%d := compute(%d)\n", random.IntN(100), random.IntN(100))
		}
		r.write(fmt.Sprintf("workspace/module%d/package%d/file%d.go", i/500, i/20, i), text.String())
	}
	// Git reads again any file of the same second as its index.
	time.Sleep(time.Second)
	run(b, r.Workspace(), "sh", "-c", "git init -q && git add . && "+
		"git -c user.name=n -c user.email=n@example.com -c gc.auto=0 -c maintenance.auto=false commit -qm first && "+
		"git repack -adq")
	r.save()
	return r
}

func timed(total *time.Duration, work func()) {
	start := time.Now()
	work()
	*total += time.Since(start)
}

func reportRatio(b *testing.B, ours, theirs time.Duration) {
	b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
	b.ReportMetric(float64(theirs)/float64(b.N), "baseline-ns/op")
	b.ReportMetric(float64(ours)/float64(theirs), "ratio")
}

func BenchmarkSaveOneFileAgainstGitStatus(b *testing.B) {
	r := largeRepository(b)
	var ours, theirs time.Duration
	for b.Loop() {
		r.write("workspace/module0/package0/file0.go", noise(4<<10))
		timed(&theirs, func() { run(b, r.Workspace(), "git", "--no-optional-locks", "status") })
		timed(&ours, r.save)
	}
	reportRatio(b, ours, theirs)
}

func BenchmarkRestoreAgainstTar(b *testing.B) {
	r := largeRepository(b)
	var ours, theirs time.Duration
	for b.Loop() {
		timed(&theirs, func() { run(b, scratch(b), "tar", "--zstd", "-xf", filepath.Join(r.store.dir, r.chain[0].ID)) })
		timed(&ours, func() { r.elsewhere() })
	}
	reportRatio(b, ours, theirs)
}
