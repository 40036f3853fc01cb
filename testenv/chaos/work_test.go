package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/history"
	"github.com/drover/drover/testenv/programs"
)

var lossesFlag = flag.Int("losses", 0, "how many workers the realistic workload loses (default 2, or 20 in conformance)")

const (
	workDiskSize = 256 << 20
	// workCheckpoint is the time between timed checkpoints. A turn lasts for several.
	workCheckpoint = 300 * time.Millisecond
	// lossesPerFill is how many workers are lost for each time that a disk fills.
	lossesPerFill = 8
	// healthDelay outlasts the time between a worker's checks of its disk.
	healthDelay = 2 * time.Second
)

// workAgents has the agent of each session.
var workAgents = []string{"claude", "shell", "shell", "shell"}

func TestRealWorkSurvivesLostWorkers(t *testing.T) {
	t.Parallel()
	losses := *lossesFlag
	if losses == 0 {
		losses = 2
		if programs.Whole {
			losses = 20
		}
	}
	check(t, startWorkRig(t, *binaryFlag, *seedFlag, losses).run())
}

// workRig is the rig under the realistic workload of testdata/work.py.
type workRig struct {
	*rig
	sessions []*workSession

	// The rig's mutex guards the rest.
	losses []loss
	// fills are the times in which a disk was full.
	fills   []period
	figures workFigures
}

// loss is a worker's end, with the sessions that it had.
type loss struct {
	worker string
	// epochs has, by session, the epoch in which the worker owned it.
	epochs map[string]uint64
}

// period has no end while it lasts.
type period struct{ begin, end time.Time }

type workFigures struct {
	// These count lost workers, by what became of their disks.
	wiped, kept int
	// midTurn counts the inspections that found work of the turn that was cut.
	recoveries, inspections, midTurn int
	// These count turns.
	finished, finishedByModel, cut, failedOnFullDisk int
}

func startWorkRig(t *testing.T, binary string, seed uint64, losses int) *workRig {
	t.Helper()
	programs.Claude(t)
	programs.Need(t, "git")
	programs.Need(t, "/usr/bin/python3")
	script, err := filepath.Abs("testdata")
	check(t, err)
	reports := filepath.Join(t.ArtifactDir(), "reports")
	check(t, os.Mkdir(reports, 0o755))
	const settings = "timeouts: {checkpoint: %s}, mounts: [{source: %q, target: /rig}, {source: %q, target: /reports, writable: true}]"
	common := fmt.Sprintf(settings, workCheckpoint, script, reports)

	const workers = 3
	w := &workRig{}
	w.rig = startRig(t, plan{
		seed: seed, binary: binary, workers: workers, overlap: workers, diskSize: workDiskSize,
		faults: w.schedule(seed, losses, workers), aim: w.aim,
		args:   []string{"--lease", shortLease.String(), "--park-after", "2s", "--slots", fmt.Sprint(len(workAgents))},
		config: fmt.Sprintf("agents: {shell: {%s}, claude: {model: sonnet, approvals: allow, %[1]s}}", common),
		env:    []string{"PATH=" + programs.Dir(t) + ":/usr/bin:/bin"},
	})
	for i, agent := range workAgents {
		s := &workSession{rig: w, id: fmt.Sprint(agent, i), agent: agent, random: rand.New(rand.NewPCG(seed, uint64(i+1)))}
		s.checker.HasModel = agent != "shell"
		s.reports = filepath.Join(reports, s.id)
		check(t, os.Mkdir(s.reports, 0o755))
		w.sessions = append(w.sessions, s)
	}
	return w
}

const fillName = "fill a worker's disk"

// schedule has so many losses, nine in ten with the disk wiped. Full disks lie between them.
func (w *workRig) schedule(seed uint64, losses, workers int) []fault {
	wipe, kill := w.losing(wipeWorker, &w.figures.wiped), w.losing(killWorker, &w.figures.kept)
	fill := kind{fillName, oneWorker, 2 * time.Second, 5 * time.Second, func(_ *rig, i int) func() bool { return w.fill(i) }}
	later := append(slices.Repeat([]kind{wipe}, 9), kill)
	fills := draw(seed, losses, workers, []kind{fill}, []kind{fill})
	var faults []fault
	for i, f := range draw(seed, losses, workers, []kind{wipe, wipe}, later) {
		if i%lossesPerFill == 2 {
			faults = append(faults, fills[i])
		}
		faults = append(faults, f)
	}
	return faults
}

// losing is a kind of fault that also notes and counts whom it hits. The worker is
// soon back, so that the sessions spread out again.
func (w *workRig) losing(k kind, count *int) kind {
	begin := k.begin
	k.most = time.Second
	k.begin = func(r *rig, i int) func() bool {
		lost := loss{worker: r.workers[i].Name, epochs: map[string]uint64{}}
		r.mu.Lock()
		for _, s := range w.sessionsOn(i) {
			lost.epochs[s.id] = s.epoch
			s.worker = ""
		}
		w.losses = append(w.losses, lost)
		*count++
		r.mu.Unlock()
		return begin(r, i)
	}
	return k
}

// fill keeps a disk full at least until that has made a turn's work fail, or its sessions have left.
func (w *workRig) fill(worker int) (repair func() bool) {
	w.mu.Lock()
	i, failedBefore := len(w.fills), w.figures.failedOnFullDisk
	w.fills = append(w.fills, period{begin: time.Now()})
	w.mu.Unlock()
	free := w.workers[worker].FillDisk()
	return func() bool {
		w.mu.Lock()
		unfelt := w.figures.failedOnFullDisk == failedBefore && len(w.sessionsOn(worker)) > 0
		w.mu.Unlock()
		if unfelt && !w.broken() {
			return false
		}
		free()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.fills[i].end = time.Now()
		// Until the worker sees that it has room, it hands sessions on, and its loss might hit none.
		for _, s := range w.sessionsOn(worker) {
			s.spareUntilTurnAfter(time.Now().Add(healthDelay))
		}
		return true
	}
}

// diskFullSince needs the mutex.
func (w *workRig) diskFullSince(since time.Time) bool {
	return slices.ContainsFunc(w.fills, func(p period) bool { return p.end.IsZero() || p.end.After(since) })
}

// sessionsOn needs the mutex.
func (w *workRig) sessionsOn(worker int) []*workSession {
	return slices.DeleteFunc(slices.Clone(w.sessions), func(s *workSession) bool { return s.worker != w.workers[worker].Name })
}

// aim finds a worker that has sessions, all of which have been inspected since they came.
// So every fault hits work, and no recovery goes unchecked.
func (w *workRig) aim(f fault, active []inForce) (int, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for offset := range w.workers {
		i := (f.worker + offset) % len(w.workers)
		sessions := w.sessionsOn(i)
		// Two full disks in three are for the agent that keeps a conversation there.
		needsModel := f.name == fillName && f.worker > 0
		switch {
		case len(sessions) == 0 || !closed(w.workers[i].Ready()):
		case slices.ContainsFunc(active, func(other inForce) bool { return other.hits(i) }):
		case slices.ContainsFunc(sessions, (*workSession).isSpared):
		case needsModel && !slices.ContainsFunc(sessions, func(s *workSession) bool { return s.checker.HasModel }):
		default:
			return i, true
		}
	}
	return 0, false
}

// run carries the plan out, and returns every breach of a promise.
func (w *workRig) run() error {
	ctx, stop := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for _, s := range w.sessions {
		running.Go(func() { s.keepWorking(ctx) })
	}
	w.injectFaults()
	// What a session has done since its last loss is then read once more, from nothing but its checkpoint.
	w.awaitInspections()
	if !w.broken() {
		w.wipeAll()
		w.awaitInspections()
	}
	stop()
	running.Wait()
	for _, s := range w.sessions {
		_, err := w.client.Send(testenv.Context(w.t), s.id, &schema.Stop{})
		check(w.t, err)
	}
	if !w.broken() && w.awaitRest() {
		w.readRecord()
		w.checkLosses()
		check(w.t, history.Check(w.record.Events))
	}
	w.t.Log(w.summary())
	return errors.Join(w.breaches...)
}

func (w *workRig) wipeAll() {
	for _, worker := range w.workers {
		worker.Wipe()
	}
	w.mu.Lock()
	for _, s := range w.sessions {
		s.worker = ""
	}
	w.mu.Unlock()
	for _, worker := range w.workers {
		worker.Start()
	}
}

// awaitInspections waits until every session has finished a turn on its present worker.
func (w *workRig) awaitInspections() {
	for deadline := time.Now().Add(outagePatience); !w.broken(); time.Sleep(20 * time.Millisecond) {
		w.mu.Lock()
		waiting := slices.IndexFunc(w.sessions, func(s *workSession) bool { return s.worker == "" || s.isSpared() })
		w.mu.Unlock()
		if waiting < 0 {
			return
		}
		if time.Now().After(deadline) {
			w.breach("stuck: session %s finishes no turn", w.sessions[waiting].id)
		}
	}
}

// checkLosses makes sure that the run was as hard as it claims: each loss made a session recover.
func (w *workRig) checkLosses() {
	for i, lost := range w.losses {
		costly := false
		for session, epoch := range lost.epochs {
			costly = costly || endsInRecovery(w.record.Events, session, epoch)
		}
		if !costly {
			w.breach("loss %d, of %s, cost no session its worker", i, lost.worker)
		}
	}
}

// endsInRecovery reports whether a session's owner of that epoch was lost, and did not let it go.
func endsInRecovery(events []schema.Event, session string, epoch uint64) bool {
	for _, event := range events {
		switch {
		case event.Session != session || event.Epoch < epoch:
		case event.Type == schema.EventSessionReleased:
			return false
		case event.Type == schema.EventSessionRecovered && event.Epoch > epoch:
			return true
		}
	}
	return false
}

func (w *workRig) summary() string {
	f := w.figures
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d, %s, %d sessions", w.plan.seed, time.Since(w.began).Round(time.Second), len(w.sessions))
	for _, row := range []struct {
		count int
		name  string
	}{
		{f.wiped + f.kept, "workers lost, before all were wiped at the end"},
		{f.wiped, "  with the disk wiped"},
		{len(w.fills), "full disks"},
		{f.recoveries, "recoveries"},
		{f.inspections, "inspections"},
		{f.midTurn, "  of a checkpoint from the middle of a turn"},
		{f.finished, "turns that completed their work"},
		{f.finishedByModel, "  by Claude Code"},
		{f.cut, "turns lost with a worker"},
		{f.failedOnFullDisk, "turns whose work failed while a disk was full"},
	} {
		fmt.Fprintf(&text, "\n%8d %s", row.count, row.name)
	}
	return text.String()
}
