package sandbox

import (
	"fmt"
	"io"
	"os"
	"strings"
)

func argumentsOf(pid int) []string {
	file, err := os.Open(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil {
		return nil
	}
	defer file.Close()
	line, _ := io.ReadAll(io.LimitReader(file, maxArgumentBytes)) // it fails only for a process that has ended
	return strings.FieldsFunc(string(line), func(r rune) bool { return r == 0 })
}
