package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
)

// stay follows a driven turn's session through the turns that its children and its
// waits wake it for.
type stay struct {
	*turn
	// last is the latest ending of the run's own turn or of a wake.
	last schema.Event
	// expected says that a further turn is known to be due.
	expected bool
	// backlog is what came after last, and is shown only if a further turn is due.
	backlog []bus.Update
	// until is a seq at which no wake was due, or 0.
	until uint64
}

// isWake reports a turn for a child's result, for the end of a wait, or for the CLI's own background work.
func isWake(turn string) bool {
	return strings.HasPrefix(turn, "@wake-") || strings.HasPrefix(turn, "@wait-") || strings.HasPrefix(turn, "@agent-")
}

func atRest(status schema.Status) bool {
	return status == schema.StatusIdle || status == schema.StatusFailed
}

func promisesWake(reason schema.Reason) bool {
	return reason == schema.ReasonChildren || reason == schema.ReasonWait
}

// mayWake errs towards yes while the session is busy, since its status then does not tell.
func mayWake(info schema.Info) bool {
	if atRest(info.Status) {
		return promisesWake(info.Reason)
	}
	return info.OwnSubagents || info.Inbox > 0 || len(info.Waits) > 0 || isWake(info.Turn) ||
		slices.ContainsFunc(info.Queue, func(q schema.Queued) bool { return isWake(q.ID) }) ||
		slices.ContainsFunc(info.Children, func(c schema.Child) bool { return c.Busy })
}

// run ends when no wake is due. If the run is given up before that, it stops the session.
func (s *stay) run(late <-chan time.Time, unread chan struct{}) error {
	due := s.look()
	ctx, giveUp := context.WithCancelCause(s.ctx)
	var guards sync.WaitGroup
	defer guards.Wait()
	defer giveUp(nil)
	guards.Go(func() {
		select {
		case <-ctx.Done():
		case <-s.interrupted:
			giveUp(errInterrupted)
		case <-unread:
			giveUp(exitError{exitCancelled, errSaid})
		case <-late:
			giveUp(exitf(exitTimeout, "timed out after %s", s.message.Timeout.Duration()))
		}
	})
	if s.local && due {
		guards.Go(func() { s.endHopelessWaits(ctx, giveUp) })
	}

	err := s.follow(ctx, unread)
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case s.ctx.Err() != nil:
		return s.lost(err)
	case due || s.expected:
		return s.stopTree(context.Cause(ctx))
	default:
		return nil
	}
}

// look asks whether a wake may be due. Without an answer the status will tell.
func (s *stay) look() bool {
	info, err := s.info(s.session)
	if s.until = 0; err != nil {
		return false
	}
	if !mayWake(info) {
		s.until = info.LastSeq
		return false
	}
	for _, request := range info.Approvals {
		// A request outside any turn is from one of the CLI's own sub-agents.
		if len(request.Lineage) > 0 || info.Turn == "" {
			s.approver.ask(request)
		}
	}
	return true
}

func (s *stay) follow(ctx context.Context, unread chan<- struct{}) error {
	if s.until == s.last.Seq {
		return nil
	}
	for update, err := range s.WatchLive(ctx, s.session, s.last.Seq) {
		if err != nil {
			return err
		}
		event := update.Event
		if event == nil {
			s.display(update, unread)
			continue
		}
		resting := event.Type == schema.EventStatus && atRest(event.Status)
		switch {
		case event.Type == schema.EventSessionDeleted:
			return exitf(exitCancelled, "the session was deleted")
		case resting && event.Reason == schema.ReasonStopped && s.expected:
			return exitf(exitCancelled, "the session was stopped")
		case resting && !promisesWake(event.Reason) && s.expected && event.Error != nil:
			// What was waited for has been lost, so the last answer is not the whole work.
			return failureOf(schema.Event{Type: schema.EventResponseFailed, Error: event.Error})
		case resting && !promisesWake(event.Reason):
			return nil
		case resting:
			s.expect(unread)
			s.noteWait(event.Reason)
		case len(event.Lineage) > 0:
			s.expect(unread)
		case isWake(event.Turn) && event.Turn != s.shown && (event.Type == schema.EventResponseCreated || event.Type.IsEnding()):
			s.expect(unread)
			s.shown, s.answer = event.Turn, answer{out: s.out, partial: s.answer.partial, hasOneMessage: s.answer.hasOneMessage}
		}
		if s.track(*event); s.expected {
			s.display(update, unread)
		} else {
			s.backlog = append(s.backlog, update)
		}
		if event.Type.IsEnding() && isWake(event.Turn) {
			s.last, s.expected = *event, false
		}
		if event.Type.IsEnding() && s.until == 0 {
			s.look()
		}
		if s.until != 0 && event.Seq >= s.until {
			return nil
		}
	}
	return nil
}

// expect shows the last ending as one that is not the answer.
func (s *stay) expect(unread chan<- struct{}) {
	if s.expected {
		return
	}
	s.expected = true
	s.answer.setAside()
	s.noteUsage(s.last)
	if err := failureOf(s.last); err != nil {
		s.out.note("%v", err)
	}
	for _, update := range s.backlog {
		s.display(update, unread)
	}
	s.backlog, s.last.Usage = nil, nil
}

func (s *stay) noteWait(reason schema.Reason) {
	if reason == schema.ReasonChildren {
		s.out.note("waiting for sub-agents")
		return
	}
	info, _ := s.info(s.session) // then it goes unsaid
	for _, wait := range info.Waits {
		if wait.Signal == "" || s.local {
			s.out.note("waiting %s", describeWait(wait))
		} else {
			s.out.note("waiting %s; send it with drover signal %s %s", describeWait(wait), s.session, wait.Signal)
		}
	}
}

// endHopelessWaits is for a local run, which no signal can reach. It stops a sub-agent that
// waits for nothing else, so that its parent is told, and gives up if the root does.
func (s *stay) endHopelessWaits(ctx context.Context, giveUp context.CancelCauseFunc) {
	for pause(ctx, probeEvery) {
		list, _ := s.List(ctx, schema.ListQuery{Limit: schema.MaxPageSize, Hidden: true}) // it is asked again
		for _, session := range list.Sessions {
			if session.Reason != schema.ReasonWait {
				continue
			}
			info, _ := s.Info(ctx, session.Session)
			if !waitsOnlyForSignals(info) {
				continue
			}
			hopeless := fmt.Errorf("session %s waits for the signal %s, which cannot reach a local run", info.Session, info.Waits[0].Signal)
			if info.Session == s.session {
				giveUp(exitError{exitFailed, hopeless})
			} else if _, err := s.result(ctx, info.Session, &schema.Stop{}); err == nil {
				s.out.note("%v, and was stopped", hopeless)
			}
		}
	}
}

func waitsOnlyForSignals(info schema.Info) bool {
	hasTime := func(wait schema.Wait) bool { return !wait.Until.IsZero() }
	return info.Reason == schema.ReasonWait && len(info.Waits) > 0 && !slices.ContainsFunc(info.Waits, hasTime)
}

// stopTree returns why the run was given up, and says so if the stop is not known to hold.
func (s *stay) stopTree(why error) error {
	s.answer.setAside()
	if errors.Is(why, errInterrupted) {
		s.out.echoed()
	}
	if !s.unread {
		s.out.note("stopping the session and its sub-agents")
	}
	result, err := query(s.link, func(ctx context.Context) (schema.Event, error) { return s.result(ctx, s.session, &schema.Stop{}) })
	if err == nil {
		err = refusal(result)
	}
	if err != nil {
		return exitf(statusOf(why), "the session may not have stopped: %w", err)
	}
	return why
}
