package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
)

const (
	fewParked = 100
	// originals are the sessions that really run. The rest are copies of them.
	originals = 20
	// rareSessions have rareLabel, however many there are in all.
	rareSessions = 5
	rareLabel    = "escalated"
)

func BenchmarkParked(b *testing.B) {
	many := max(fewParked, scaled(100_000, *sizeFlag))
	large, small := parkedFleet(b, many), parkedFleet(b, fewParked)
	name, baseline := grouped(many)+" parked: ", fmt.Sprint("with ", fewParked)
	// compare runs a row on both fleets, with its own workers so that it has its own profiles.
	compare := func(benchmark string, row func(b *testing.B)) {
		b.Run(benchmark, func(sub *testing.B) {
			for worker, f := range map[string]*fleet{"large": large, "small": small} {
				f.b = sub
				f.startWorker(worker, "", "--slots", fmt.Sprint(fewParked))
				f.timeList(schema.ListQuery{}, schema.DefaultPageSize)
				defer f.drain()
			}
			awaitQuiet(sub, time.Second)
			row(sub)
		})
	}
	latency := func(b *testing.B, measure string, count int, work func(*fleet) time.Duration) {
		ours, theirs := alternate(count, timed(func() time.Duration { return work(large) }), timed(func() time.Duration { return work(small) }), large, small)
		record(b, row{name + measure, baseline, seconds, ours, theirs, 1.2})
	}

	compare("Turn", func(b *testing.B) {
		latency(b, "warm turn", 200, func(f *fleet) time.Duration { return f.timeTurn(parkedID(1), say(emptyScript), "") })
	})
	compare("Wake", func(b *testing.B) {
		woken, sizes := map[*fleet]int{}, map[*fleet]int{large: many, small: fewParked}
		const wakes = 40
		latency(b, "wake", min(wakes, int(2*wakes / *samplesFlag)), func(f *fleet) time.Duration {
			// Each is woken once, and they lie all over the streams.
			woken[f]++
			return f.timeTurn(parkedID(woken[f]*37%fewParked*sizes[f]/fewParked), say("cat note"), "kept\n")
		})
	})
	compare("List", func(b *testing.B) {
		latency(b, "list, first page", 100, func(f *fleet) time.Duration { return f.timeList(schema.ListQuery{}, schema.DefaultPageSize) })
	})
	compare("Filter", func(b *testing.B) {
		rare := schema.ListQuery{Label: schema.LabelFilter{rareLabel: "yes"}}
		latency(b, "list by a rare label", 100, func(f *fleet) time.Duration { return f.timeList(rare, rareSessions) })
	})
	compare("Idle", func(b *testing.B) {
		pids := []int{large.workers[0].PID(), small.workers[0].PID(), large.servers[0].PID(), small.servers[0].PID()}
		stop := large.profile()
		shares := cpuShares(idleWindow(), pids[:1], pids[1:2], pids[2:3], pids[3:])
		memory := func(i int) samples { return samples{ownMemory(b, pids[i]) / 1024} }
		record(b, row{name + "idle worker's CPU", baseline, percentOfCore, shares[:1], shares[1:2], 1.2})
		record(b, row{name + "idle broker's CPU", baseline, percentOfCore, shares[2:3], shares[3:], 0})
		record(b, row{name + "worker's memory", baseline, mebibytes, memory(0), memory(1), 0})
		record(b, row{name + "broker's memory", baseline, mebibytes, memory(2), memory(3), 0})
		stop()
	})
}

// parkedID is in no order, as random ids would be.
func parkedID(i int) string { return fmt.Sprintf("job-%016x", uint64(i+1)*0x9e3779b97f4a7c15) }

// parkedFleet has so many shell sessions, each with one turn, a file, a title and labels. A fifth have a ttl.
func parkedFleet(b *testing.B, count int) *fleet {
	f := seededFleet(b, func(f *fleet) {
		check(b, inParallel(originals, 4, func(i int) error {
			id, message := parkedID(i), begin("shell", "echo kept > note")
			message.Title, message.Labels = "Look into "+id, map[string]string{"team": fmt.Sprint("team-", i), "ticket": id}
			if i == 0 {
				message.Labels[rareLabel] = "yes"
			}
			if i%5 == 1 {
				message.TTL = schema.Seconds((30 * 24 * time.Hour).Seconds())
			}
			_, err := f.turn(id, message, "")
			return err
		}))
		f.drain()
		copier := newCopier(f)
		for i := originals; i < count; i++ {
			original := 1 + i%(originals-1)
			if step := count / rareSessions; i%step == 0 && i/step < rareSessions {
				original = 0
			}
			copier.copy(parkedID(original), parkedID(i))
		}
		copier.wait()
	})
	rows, err := f.js.Stream(testenv.Context(b), rowStream)
	if check(b, err); rows.CachedInfo().State.NumSubjects != uint64(count) {
		b.Fatalf("%d of %d sessions were stored", rows.CachedInfo().State.NumSubjects, count)
	}
	return f
}

// timeList asks for a list, which must have so many sessions.
func (f *fleet) timeList(query schema.ListQuery, want int) time.Duration {
	ctx, start := testenv.Context(f.b), time.Now()
	list, err := f.client.List(ctx, query)
	took := time.Since(start)
	if check(f.b, err); len(list.Sessions) != want {
		f.b.Fatalf("the list has %d sessions, want %d", len(list.Sessions), want)
	}
	return took
}
