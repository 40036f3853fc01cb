package programs

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestMissingProgramSkipsByNameAndFailsInCI(t *testing.T) {
	const absent = "no-such-program"
	if os.Getenv("NEED_ABSENT") != "" {
		Need(t, absent)
		return
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "NEED_ABSENT=1", "CI="+ci)
		output, _ := child.CombinedOutput()
		if !strings.Contains(string(output), want) || !strings.Contains(string(output), absent) {
			t.Errorf("with CI=%q, want %q and the program's name in:\n%s", ci, want, output)
		}
	}
}
