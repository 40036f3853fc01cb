package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/testenv"
)

// idleWindow is how long idle processes are watched: five heartbeats.
func idleWindow() time.Duration { return time.Duration(scaled(20, *samplesFlag)) * time.Second }

func BenchmarkIdle(b *testing.B) {
	sessions := scaled(1000, *sizeFlag)
	f := newFleet(b, startBrokers(b, 1)...)
	worker := f.startWorker("worker", "", "--slots", fmt.Sprint(sessions+1), "--park-after", "1h").PID()
	// What the first session loads is not a cost of each.
	f.timeTurn("first", begin("shell", emptyScript), "")
	workerBefore, sandboxesBefore := ownMemory(b, worker), sharedOutMemory(b, descendants(worker))
	check(b, inParallel(sessions, 4, func(i int) error {
		_, err := f.turn(fmt.Sprint("s", i), begin("shell", emptyScript), "")
		return err
	}))
	time.Sleep(idleWindow() / 4)

	sandboxes := descendants(worker)
	stop := f.profile()
	shares := cpuShares(idleWindow(), []int{worker}, []int{f.servers[0].PID()}, sandboxes)
	each := func(total float64) samples { return samples{total / float64(sessions)} }
	workerMemory, sandboxMemory := each(ownMemory(b, worker)-workerBefore), each(sharedOutMemory(b, sandboxes)-sandboxesBefore)
	stop()
	workers, err := f.client.Workers(testenv.Context(b))
	if check(b, err); len(workers) != 1 || workers[0].Running != sessions+1 {
		b.Fatalf("not every session is live: %+v", workers)
	}

	name := grouped(sessions) + " idle sessions: "
	record(b, row{measure: name + "worker memory, each", unit: kibibytes, ours: workerMemory, limit: 250})
	record(b, row{measure: name + "sandbox memory, each", unit: kibibytes, ours: sandboxMemory})
	record(b, row{measure: name + "CPU in all", unit: percentOfCore, ours: samples{shares[0] + shares[1] + shares[2]}, limit: 1})
	record(b, row{measure: name + "CPU of the worker", unit: percentOfCore, ours: shares[:1]})
	record(b, row{measure: name + "CPU of the sandboxes", unit: percentOfCore, ours: shares[2:]})
}
