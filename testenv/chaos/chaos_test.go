package chaos

import (
	"flag"
	"testing"
)

var (
	seedFlag     = flag.Uint64("seed", 1, "the seed of the commands and the faults")
	commandsFlag = flag.Int("commands", 300, "the least number of commands")
	handoffsFlag = flag.Int("handoffs", 20, "the least number of tasks that roots hand to children and get a result for")
	faultsFlag   = flag.Int("faults", 9, "the number of faults; the first 9 are one of each kind")
)

func chaosPlan(seed uint64, commands, handoffs, faults int) plan {
	const workers = 3
	return plan{
		seed: seed, binary: *binaryFlag, workers: workers, commands: commands, handoffs: handoffs,
		faults: schedule(seed, faults, workers), overlap: 3,
		args: []string{"--lease", shortLease.String(), "--park-after", "300ms", "--slots", "4", "--drain-timeout", "200ms"},
	}
}

func TestChaosBreaksNoPromise(t *testing.T) {
	t.Parallel()
	check(t, startRig(t, chaosPlan(*seedFlag, *commandsFlag, *handoffsFlag, *faultsFlag)).run())
}
