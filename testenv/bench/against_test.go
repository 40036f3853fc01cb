package bench

import (
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/testenv/programs"
)

var againstFlag = flag.String("against", "", "an earlier drover binary, for the rows that compare two builds")

// BenchmarkAgainst times a one-file turn in a large workspace on two builds, turn by turn.
func BenchmarkAgainst(b *testing.B) {
	if *againstFlag == "" {
		b.Skip("it needs -against")
	}
	files := scaled(20_000, *sizeFlag)
	config := fmt.Sprintf(`agents:
  shell: {mounts: [{source: %[1]q, target: /tree}]}
  claude: {mounts: [{source: %[1]q, target: /tree}], command: [%[2]q], approvals: allow, provider: {url: %[3]q}}`,
		makeRepository(b, files), programs.Claude(b), model.Start(b).URL)

	for _, agent := range []string{"shell", "claude"} {
		// script returns the message that runs a command and prints a word, and the answer to it.
		script := func(command string) (prompt, answer string) {
			word := unique()
			if agent == "shell" {
				return command + " && echo " + word, word + "\n"
			}
			return model.Shell(command + " && echo " + word), "done: " + word
		}
		start := func(b *testing.B, binary string) (*fleet, side) {
			f := newFleet(b, startBrokers(b, 1)...)
			f.binary = binary
			f.startWorker(unique(), config)
			prompt, answer := script("cp -a /tree/. .")
			f.timeTurn("large", begin(agent, prompt), answer)
			syscall.Sync()
			return f, timed(func() time.Duration {
				awaitQuiet(b, 30*time.Millisecond)
				prompt, answer := script("echo edit >> " + editedFile)
				return f.timeTurn("large", say(prompt), answer)
			})
		}
		b.Run(agent, func(b *testing.B) {
			now, turnNow := start(b, droverBinary)
			earlier, turnEarlier := start(b, *againstFlag)
			ours, theirs := alternate(50, turnNow, turnEarlier, now, earlier)
			title := fmt.Sprintf("A one-file turn of %s among %s files", agent, grouped(files))
			record(b, row{title, "the earlier build", seconds, ours, theirs, 1.2})
		})
	}
}
