package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

// procField reads the number after a name in one of a process's files.
func procField(t testing.TB, pid int, file, name string) int {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	check(t, err)
	_, rest, found := strings.Cut(string(data), "\n"+name+":")
	if !found {
		t.Fatalf("/proc/%d/%s has no %s", pid, file, name)
	}
	value, err := strconv.Atoi(strings.Fields(rest)[0])
	check(t, err)
	return value
}

// ioCalls counts a process's reads and writes.
func ioCalls(t testing.TB, pid int) int {
	return procField(t, pid, "io", "syscr") + procField(t, pid, "io", "syscw")
}
