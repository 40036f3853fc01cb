package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/testenv"
)

const (
	shortLease = 3 * time.Second
	sigterm    = syscall.SIGTERM
	// leastGap is how many commands lie between faults that have fallen behind.
	leastGap = 30
	// exitUnreachable is how a worker ends that starts while no server answers.
	exitUnreachable = 3
)

// target is what a kind of fault needs to itself.
type target int

const (
	oneWorker target = iota
	oneServer
	everything
)

// kind is a kind of fault. begin gets a worker's or a server's number, and returns
// the repair, which is called until it reports that it is done.
type kind struct {
	name   string
	target target
	// least and most bound the time before the repair.
	least, most time.Duration
	begin       func(r *rig, i int) (repair func() bool)
}

// fault is an entry in a schedule.
type fault struct {
	kind
	hold   time.Duration
	worker int
	// stream's leader is the server that is hit.
	stream string
}

func once(repair func()) func() bool {
	return func() bool {
		repair()
		return true
	}
}

func breakLink(link testenv.Link, fault, repair func(*testenv.Relay)) func() bool {
	link.Each(fault)
	return once(func() { link.Each(repair) })
}

var (
	wipeWorker = kind{"kill -9 a worker and wipe its disk", oneWorker, 0, 2 * time.Second, func(r *rig, i int) func() bool {
		r.workers[i].Wipe()
		return once(r.workers[i].Start)
	}}
	killWorker = kind{"kill -9 a worker and keep its disk", oneWorker, 0, 2 * time.Second, func(r *rig, i int) func() bool {
		r.workers[i].Kill()
		return once(r.workers[i].Start)
	}}
	freezeWorker = kind{"SIGSTOP a worker past its lease", oneWorker, shortLease, 2 * shortLease, func(r *rig, i int) func() bool {
		r.workers[i].Signal(syscall.SIGSTOP)
		return once(func() { r.workers[i].Signal(syscall.SIGCONT) })
	}}
	drainWorker = kind{"SIGTERM a worker", oneWorker, 0, 0, func(r *rig, i int) func() bool {
		w := r.workers[i]
		w.Signal(sigterm)
		return func() bool {
			if !closed(w.Exited()) {
				return false
			}
			// Another fault can cost it its lease before it has saved its sessions. It must then say so.
			log := w.Log()
			log = log[max(0, strings.LastIndex(log, `"message":"ready"`)):]
			cutOff := strings.Contains(log, "the lease ran out") && strings.Contains(log, "the drain could not save")
			if w.ExitCode() != 0 && (w.ExitCode() != 1 || !cutOff) {
				r.breach("%s exited with %d after SIGTERM", w.Name, w.ExitCode())
			}
			w.Start()
			return true
		}
	}}
	cutWorker = kind{"partition a worker, losing its traffic", oneWorker, time.Second, 2 * shortLease, func(r *rig, i int) func() bool {
		return breakLink(r.links[i], (*testenv.Relay).Cut, (*testenv.Relay).Heal)
	}}
	// This is what brings a stale owner's writes to the broker after a takeover.
	stallWorker = kind{"partition a worker, delivering its traffic late", oneWorker, shortLease + time.Second, 2 * shortLease, func(r *rig, i int) func() bool {
		return breakLink(r.links[i], (*testenv.Relay).Stall, (*testenv.Relay).Resume)
	}}
	killLeader = kind{"kill -9 a stream's leader", oneServer, time.Second, 6 * time.Second, func(r *rig, i int) func() bool {
		r.cluster.Servers[i].Kill()
		return once(r.cluster.Servers[i].Start)
	}}
	cutLeader = kind{"partition a stream's leader", oneServer, 4 * time.Second, 12 * time.Second, func(r *rig, i int) func() bool {
		return breakLink(r.cluster.Routes(i), (*testenv.Relay).Cut, (*testenv.Relay).Heal)
	}}
	restartAll = kind{"kill -9 every server and worker", everything, 0, time.Second, func(r *rig, _ int) func() bool {
		for _, server := range r.cluster.Servers {
			server.Kill()
		}
		for _, w := range r.workers {
			w.Kill()
		}
		return once(func() {
			for _, server := range r.cluster.Servers {
				server.Start()
			}
			for _, w := range r.workers {
				w.Start()
			}
		})
	}}

	workerKinds = []kind{wipeWorker, killWorker, freezeWorker, drainWorker, cutWorker, stallWorker}
	brokerKinds = []kind{killLeader, cutLeader, restartAll}
	streams     = []string{"DROVER_LOG", "DROVER_CMD", "DROVER_EVT", "OBJ_DROVER_BLOBS", "KV_DROVER_WORKERS", "KV_DROVER_LEASES"}
)

// schedule draws faults from a seed. The first nine are one of each kind. Later
// ones favour workers, since little else happens while the broker is away.
func schedule(seed uint64, count, workers int) []fault {
	later := slices.Concat(slices.Repeat(workerKinds, 3), brokerKinds, []kind{killLeader})
	return draw(seed, count, workers, slices.Concat(workerKinds, brokerKinds), later)
}

// draw shuffles and deals the first deck, and then the later one as often as needed.
func draw(seed uint64, count, workers int, first, later []kind) (faults []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	for deck := first; len(faults) < count; deck = later {
		for _, i := range random.Perm(len(deck)) {
			k := deck[i]
			faults = append(faults, fault{
				kind: k, hold: k.least + time.Duration(random.Float64()*float64(k.most-k.least)),
				worker: random.IntN(workers), stream: streams[random.IntN(len(streams))],
			})
		}
	}
	return faults[:count]
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// inForce is a fault that has not been repaired.
type inForce struct {
	fault
	index  int
	due    time.Time
	repair func() bool
}

func (f fault) hits(worker int) bool {
	return f.target == everything || f.target == oneWorker && f.worker == worker
}

// injectFaults goes through the schedule, spreading it over the plan's commands.
func (r *rig) injectFaults() {
	diary, err := os.Create(filepath.Join(r.t.ArtifactDir(), "faults"))
	check(r.t, err)
	defer diary.Close()
	write := func(verb string, f fault, i int) {
		fmt.Fprintf(diary, "%s %s: %s (%d, %s) after %d commands\n", time.Now().UTC().Format("15:04:05.000"), verb, f.name, i, f.stream, r.sent())
	}

	var active []inForce
	faults, progress := r.plan.faults, time.Now()
	gap, sentBefore := r.plan.commands/(len(faults)+1), 0
	for next := 0; len(active) > 0 || !r.allReady() || next < len(faults) && !r.broken(); time.Sleep(20 * time.Millisecond) {
		active = slices.DeleteFunc(active, func(f inForce) bool {
			done := time.Now().After(f.due) && f.repair()
			if done {
				write("end", f.fault, f.index)
			}
			return done
		})
		r.supervise(active)
		if time.Since(progress) > 2*outagePatience {
			r.breach("stuck after fault %d, with %d in force", next, len(active))
			return
		}
		if next == len(faults) || r.broken() || r.sent() < max((next+1)*gap, sentBefore+min(gap, leastGap)) {
			continue
		}
		f := faults[next]
		if i, free := r.aim(f, active); free {
			if f.target == oneWorker {
				f.worker = i
			}
			write("begin", f, i)
			active = append(active, inForce{f, i, time.Now().Add(f.hold), f.begin(r, i)})
			next, progress, sentBefore = next+1, time.Now(), r.sent()
		}
	}
}

func (r *rig) allReady() bool {
	return !slices.ContainsFunc(r.workers, func(w *testenv.WorkerProcess) bool { return !closed(w.Ready()) })
}

// aim returns the worker or the server for a fault, if that can begin now.
func (r *rig) aim(f fault, active []inForce) (int, bool) {
	if r.plan.aim != nil {
		return r.plan.aim(f, active)
	}
	if len(active) >= r.plan.overlap || r.plan.overlap == 1 && !r.allReady() || slices.ContainsFunc(active, func(other inForce) bool {
		return f.target == everything || other.target == everything || f.target == other.target && (f.target == oneServer || f.worker == other.worker)
	}) {
		return 0, false
	}
	if f.target == oneWorker {
		return f.worker, closed(r.workers[f.worker].Ready())
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), 300*time.Millisecond)
	defer cancel()
	leader, err := r.cluster.Leader(ctx, f.stream)
	return leader, err == nil
}

// supervise starts again the workers that exited by themselves.
func (r *rig) supervise(active []inForce) {
	for i, w := range r.workers {
		if closed(w.Exited()) && !slices.ContainsFunc(active, func(f inForce) bool { return f.hits(i) }) {
			if w.ExitCode() != exitUnreachable || closed(w.Ready()) {
				r.breach("%s exited by itself, with %d", w.Name, w.ExitCode())
			}
			w.Start()
		}
	}
}
