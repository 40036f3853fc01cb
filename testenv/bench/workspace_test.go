package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover/drover/testenv"
)

const (
	editedFile  = "module0/package0/file0.go"
	countScript = "find . -name '*.go' | wc -l"
)

func BenchmarkWorkspace(b *testing.B) {
	files := scaled(20_000, *sizeFlag)
	tree := makeRepository(b, files)
	config := fmt.Sprintf("agents: {shell: {mounts: [{source: %q, target: /tree}]}}", tree)
	start := func(b *testing.B) *fleet {
		f := newFleet(b, startBrokers(b, 1)...)
		f.startWorker("worker", config)
		f.timeTurn("large", begin("shell", "cp -a /tree/. . && "+countScript), fmt.Sprintln(files))
		syscall.Sync()
		return f
	}

	b.Run("Turn", func(b *testing.B) {
		f := start(b)
		f.timeTurn("small", begin("shell", "mkdir -p "+filepath.Dir(editedFile)), "")
		edit := func(session string) time.Duration {
			f.settle()
			word := unique()
			return f.timeTurn(session, say(fmt.Sprintf("echo %s >> %s && echo %[1]s", word, editedFile)), word+"\n")
		}
		// So many turns include one that stores the whole tree again.
		ours, theirs := alternate(70, timed(func() time.Duration { return edit("large") - edit("small") }), timed(func() time.Duration {
			check(b, os.WriteFile(filepath.Join(tree, editedFile), []byte(unique()), 0o644))
			output, took := run(b, tree, "git", "--no-optional-locks", "status")
			if strings.Count(output, "modified:") != 1 {
				b.Fatalf("git status says: %.500s", output)
			}
			return took
		}), f)
		record(b, row{fmt.Sprintf("What %s files add to a one-file turn", grouped(files)), "git status", seconds, ours, theirs, 2})
	})

	// No copy is removed before the end, since ext4 is slow to make files after a removal.
	b.Run("Restore", func(b *testing.B) {
		f := start(b)
		f.drain()
		archive := f.fetchLargestBlob()
		ours, theirs := alternate(5, timed(func() time.Duration {
			f.startWorker(unique(), config)
			defer f.drain()
			syscall.Sync()
			f.settle()
			stop := f.profile()
			took := f.timeTurn("large", say("test -f "+editedFile), "")
			stop()
			f.timeTurn("large", say(countScript), fmt.Sprintln(files))
			return took
		}), timed(func() time.Duration {
			dir := b.TempDir()
			syscall.Sync()
			_, took := run(b, dir, "tar", "--zstd", "-xf", archive)
			if count, _ := run(b, filepath.Join(dir, "workspace"), "sh", "-c", countScript); count != fmt.Sprintln(files) {
				b.Fatalf("the archive has %s files", count)
			}
			return took
		}))
		record(b, row{fmt.Sprintf("A turn that restores %s files on a new worker", grouped(files)), "tar -x", seconds, ours, theirs, 1.5})
	})
}

// makeRepository commits source files of 4 KiB on average, 20 to a folder.
func makeRepository(b *testing.B, files int) string {
	tree, random := b.TempDir(), rand.New(rand.NewPCG(1, 2))
	for i := range files {
		var text []byte
		for size := random.IntN(8 << 10); len(text) < size; {
			text = fmt.Appendf(text, "\tvalue%d := compute(%d)\n", random.IntN(100), random.IntN(100))
		}
		path := filepath.Join(tree, fmt.Sprintf("module%d/package%d/file%d.go", i/500, i/20, i))
		check(b, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, text, 0o644)))
	}
	// Git reads again any file of the same second as its index. With that threshold it writes one pack, and no loose files.
	time.Sleep(time.Second)
	run(b, tree, "sh", "-c", "git init -q && git -c core.bigFileThreshold=1 add . && "+
		"git -c user.name=n -c user.email=n@example.com -c gc.auto=0 -c maintenance.auto=false commit -qm first && git repack -dq")
	return tree
}

func run(b *testing.B, dir string, args ...string) (string, time.Duration) {
	command := exec.CommandContext(testenv.Context(b), args[0], args[1:]...)
	command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	start := time.Now()
	output, err := command.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", args[0], err, output)
	}
	return string(output), time.Since(start)
}

// fetchLargestBlob copies a checkpoint's main layer to a file.
func (f *fleet) fetchLargestBlob() string {
	ctx, path := testenv.Context(f.b), filepath.Join(f.b.TempDir(), "layer.tar.zst")
	blobs, err := f.js.ObjectStore(ctx, "DROVER_BLOBS")
	check(f.b, err)
	all, err := blobs.List(ctx)
	check(f.b, err)
	largest := slices.MaxFunc(all, func(a, b *jetstream.ObjectInfo) int { return cmp.Compare(a.Size, b.Size) })
	check(f.b, blobs.GetFile(ctx, largest.Name, path))
	return path
}
