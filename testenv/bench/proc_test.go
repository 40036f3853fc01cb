package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/testenv"
)

// procField reads the number after a name in one of a process's files.
func procField(pid int, file, name string) (value int, err error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err == nil {
		_, rest, _ := strings.Cut(string(data), "\n"+name+":")
		_, err = fmt.Sscan(rest, &value)
	}
	if err != nil {
		return 0, fmt.Errorf("%s of process %d: %w", name, pid, err)
	}
	return value, nil
}

func procSum(t testing.TB, pids []int, file string, names ...string) (sum int) {
	for _, pid := range pids {
		for _, name := range names {
			value, err := procField(pid, file, name)
			check(t, err)
			sum += value
		}
	}
	return sum
}

// ioCalls counts a process's reads and writes.
func ioCalls(t testing.TB, pid int) int { return procSum(t, []int{pid}, "io", "syscr", "syscw") }

// ownMemory is in KiB. It leaves out the program's file, which a worker shares with its sandboxes.
func ownMemory(t testing.TB, pid int) float64 {
	return float64(procSum(t, []int{pid}, "status", "RssAnon"))
}

// sharedOutMemory is in KiB, with each page divided among those who map it.
func sharedOutMemory(t testing.TB, pids []int) float64 {
	return float64(procSum(t, pids, "smaps_rollup", "Pss"))
}

func descendants(pid int) []int {
	children := map[int][]int{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		child, _ := strconv.Atoi(filepath.Base(path))
		if parent, err := procField(child, "status", "PPid"); err == nil { // it may have ended
			children[parent] = append(children[parent], child)
		}
	}
	found := children[pid]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// cpuTime is what the processes' living threads have used. Unlike a process's own total, it is not in ticks.
func cpuTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, path := range paths {
			var used time.Duration
			data, _ := os.ReadFile(path) // the thread may have ended
			_, _ = fmt.Sscan(string(data), &used)
			total += used
		}
	}
	return total
}

// cpuShares is the percentage of a core that each group of processes uses, over one window.
func cpuShares(window time.Duration, groups ...[]int) []float64 {
	used, since, shares := make([]time.Duration, len(groups)), make([]time.Time, len(groups)), make([]float64, len(groups))
	for i, pids := range groups {
		since[i], used[i] = time.Now(), cpuTime(pids)
	}
	time.Sleep(window)
	for i, pids := range groups {
		elapsed := time.Since(since[i])
		shares[i] = 100 * float64(cpuTime(pids)-used[i]) / float64(elapsed)
	}
	return shares
}

// awaitQuiet waits until all that the benchmark has started is nearly idle.
func awaitQuiet(t testing.TB, window time.Duration) {
	pids := descendants(os.Getpid())
	testenv.Eventually(t, func() error {
		if share := cpuShares(window, pids)[0]; share > 10 {
			return fmt.Errorf("idle processes go on using %.0f%% of a core", share)
		}
		return nil
	})
}
