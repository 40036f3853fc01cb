package bench

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

var (
	samplesFlag = flag.Float64("samples", 1, "the share of the usual number of samples to take")
	sizeFlag    = flag.Float64("size", 1, "the share of the usual number of sessions, events and files to make")
	droverFlag  = flag.String("drover", "", "the drover binary to measure (default: one built from this tree)")
	profileFlag = flag.String("profile", "", "a folder for the workers' CPU, heap and goroutine profiles")
	traceFlag   = flag.Bool("with-trace", false, "add an execution trace to the profiles")
	writeFlag   = flag.Bool("write", false, "rewrite the table and the chart in docs")
)

func TestMain(m *testing.M) {
	flag.Parse()
	log.SetFlags(0)
	if flag.Lookup("test.bench").Value.String() == "" {
		os.Exit(m.Run())
	}
	for _, prepare := range []func() error{checkFlags, checkDisk, leaveNetwork, buildPrograms} {
		if err := prepare(); err != nil {
			log.Fatal(err)
		}
	}
	_ = flag.Set("test.benchtime", "1x") // a row takes its own samples
	code := m.Run()
	if err := publish(*writeFlag && code == 0); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func checkFlags() error {
	switch {
	case *samplesFlag <= 0 || *sizeFlag <= 0:
		return errors.New("-samples and -size must be above 0")
	case *profileFlag != "" && *droverFlag != "":
		return errors.New("-profile builds its own binary, so it cannot go with -drover")
	case *writeFlag && (flag.Lookup("test.bench").Value.String() != "." || *samplesFlag < 1 || *sizeFlag != 1 || *profileFlag != ""):
		return errors.New("-write is for a whole run: every row at its usual size, with no profile")
	}
	return nil
}

// leaveNetwork runs the benchmark anew in a namespace that has only loopback, unless it is in one.
func leaveNetwork() error {
	interfaces, err := net.Interfaces()
	if err != nil || !slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		return err
	}
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return err
	}
	return syscall.Exec(bwrap, append([]string{bwrap, "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "--"}, os.Args...), os.Environ())
}

func checkDisk() error {
	const tmpfs = 0x01021994
	var disk syscall.Statfs_t
	err := syscall.Statfs(os.TempDir(), &disk)
	if disk.Type == tmpfs {
		return fmt.Errorf("%s is in memory, where a sync is free: set TMPDIR to a folder on a disk", os.TempDir())
	}
	return err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
