package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv/model"
)

// longestSpare bounds the time for which a session is spared after its first finished turn
// on a worker. It is longer than a turn, so that faults fall in every part of one.
const longestSpare = 1500 * time.Millisecond

// workSession is a caller that runs one turn of the realistic workload after another.
type workSession struct {
	rig       *workRig
	id, agent string
	// reports is the folder to which the session's inspections are written.
	reports string
	random  *rand.Rand
	checker WorkChecker

	// seen is the seq of the last event that was read, and inspected the number of reports.
	seen      uint64
	inspected int
	// rolledBack is the last turn that was cut with its worker's disk, until the next inspection.
	rolledBack string

	// The rig's mutex guards the rest. worker is "" once the rig has killed it.
	worker string
	epoch  uint64
	// sparedUntil is zero until a turn has finished on that worker.
	sparedUntil time.Time
	// proofAfter is the time after which that turn must have begun.
	proofAfter time.Time
}

// spareUntilTurnAfter needs the rig's mutex.
func (s *workSession) spareUntilTurnAfter(at time.Time) {
	s.sparedUntil = time.Time{}
	s.proofAfter = at
}

// isSpared needs the rig's mutex.
func (s *workSession) isSpared() bool {
	return s.sparedUntil.IsZero() || time.Now().Before(s.sparedUntil)
}

// keepWorking runs turns until the context ends, or any promise is broken.
func (s *workSession) keepWorking(ctx context.Context) {
	for n := 1; ctx.Err() == nil && !s.rig.broken(); n++ {
		// A turn that has begun is seen to its end.
		patience, cancel := context.WithTimeout(s.rig.t.Context(), outagePatience)
		err := s.runTurn(patience, fmt.Sprint(s.id, "-", n))
		cancel()
		if err != nil {
			s.rig.breach("%w", err)
		}
	}
}

func (s *workSession) runTurn(ctx context.Context, id string) error {
	turn := WorkTurn{Prompt: fmt.Sprintf("/usr/bin/python3 /rig/work.py %s /reports/%s", id, s.id)}
	if s.checker.HasModel {
		turn.Prompt = model.Shell(turn.Prompt)
	}
	began := time.Now()
	_, err := s.rig.client.Send(ctx, s.id, &schema.Message{
		Header: schema.Header{ID: id}, Settings: schema.Settings{Agent: s.agent, OnCrash: schema.OnCrashFail}, Text: turn.Prompt,
	})
	var filesLost bool
	if err == nil {
		turn.Ending, filesLost, err = s.follow(ctx, id)
	}
	if err == nil {
		turn.Inspections, err = s.newInspections()
	}
	if err != nil {
		return fmt.Errorf("session %s, turn %s: %w", s.id, id, err)
	}
	for _, request := range s.rig.model.Requests(model.PurposeTurn) {
		if s.checker.HasModel && strings.Contains(request.Prompt, turn.Prompt) {
			turn.Shown = append(turn.Shown, request.Conversation)
		}
	}
	s.rig.mu.Lock()
	turn.DiskFull = s.rig.diskFullSince(began)
	s.rig.mu.Unlock()
	if err := s.checker.Check(turn); err != nil {
		return err
	}
	s.count(turn, began)
	if filesLost && turn.Ending.Error != nil {
		s.rolledBack = id
	}
	if _, finished := turn.Finished(); !finished && turn.DiskFull {
		time.Sleep(200 * time.Millisecond) // the next turn would fail as fast
	}
	return nil
}

// follow reads the session's events up to a turn's ending, and keeps track of its worker.
func (s *workSession) follow(ctx context.Context, turn string) (ending schema.Event, filesLost bool, err error) {
	for event, err := range s.rig.client.Watch(ctx, s.id, s.seen) {
		if err != nil {
			return ending, false, fmt.Errorf("it has no ending: %w", err)
		}
		s.seen = event.Seq
		switch {
		case event.Type == schema.EventSessionClaimed:
			s.rig.mu.Lock()
			s.worker = event.Worker
			s.epoch = event.Epoch
			s.spareUntilTurnAfter(time.Time{})
			s.rig.mu.Unlock()
		case event.Type == schema.EventSessionReleased:
			s.rig.mu.Lock()
			s.worker = ""
			s.rig.mu.Unlock()
		case event.Type == schema.EventSessionRecovered && event.Worker != "":
			s.checker.Recovered()
			s.rig.mu.Lock()
			s.rig.figures.recoveries++
			s.rig.mu.Unlock()
			filesLost = filesLost || names(event, schema.LostFiles)
		case event.Outcome == schema.OutcomeRejected:
			return ending, false, fmt.Errorf("it was rejected: %w", event.Error)
		case event.Type.IsEnding() && event.Turn == turn:
			return event, filesLost, nil
		}
	}
	return ending, false, ctx.Err()
}

func (s *workSession) newInspections() ([]Inspection, error) {
	paths, _ := filepath.Glob(filepath.Join(s.reports, "*.json")) // the pattern is well formed
	inspections := make([]Inspection, len(paths)-s.inspected)
	for i, path := range paths[s.inspected:] {
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &inspections[i])
		}
		if err != nil {
			return nil, err
		}
	}
	s.inspected = len(paths)
	return inspections, nil
}

// count adds a sound turn to the figures. After a finished one, the session may be hit again.
func (s *workSession) count(turn WorkTurn, began time.Time) {
	s.rig.mu.Lock()
	defer s.rig.mu.Unlock()
	figures := &s.rig.figures
	for _, inspection := range turn.Inspections {
		if !inspection.Blank {
			figures.inspections++
		}
		if slices.Contains(inspection.Files, s.rolledBack) {
			figures.midTurn++
		}
		s.rolledBack = ""
	}
	if _, finished := turn.Finished(); !finished {
		if turn.Ending.Error != nil && turn.Ending.Error.Code == schema.CodeWorkerLost {
			figures.cut++
		} else {
			figures.failedOnFullDisk++
		}
		return
	}
	figures.finished++
	if s.checker.HasModel {
		figures.finishedByModel++
	}
	if s.sparedUntil.IsZero() && began.After(s.proofAfter) {
		s.sparedUntil = time.Now().Add(time.Duration(s.random.Int64N(int64(longestSpare))))
	}
}
