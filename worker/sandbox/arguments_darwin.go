package sandbox

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// argumentsOf reads kern.procargs2, which holds the count of arguments, the program's path, the
// arguments and then the environment.
func argumentsOf(pid int) []string {
	const countSize = 4
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < countSize {
		return nil
	}
	count := int(binary.NativeEndian.Uint32(data))
	// Padding follows the path. An argument may be empty, so nothing after that is skipped.
	_, rest, _ := strings.Cut(string(data[countSize:min(len(data), maxArgumentBytes)]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return words[:min(count, len(words))]
}
