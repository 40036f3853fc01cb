package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
)

// A descendant's approval shows on each of its ancestors, under an id that is its
// child's id, a colon and that child's id for it. An answer goes down the same way.
// Only the session that asked decides, so an ancestor's result waits for its word.

// Resolution is how a request ended.
type Resolution struct {
	Request  string          `json:"request"`
	Decision schema.Decision `json:"decision"`
	Actor    string          `json:"actor,omitempty"`
	// By names the command, at an ancestor, whose answer it was.
	By string `json:"by,omitempty"`
}

func (m *Machine) nameOf(ref Ref) string { return fmt.Sprint(m.owner.Session, ":", ref.CommandSeq) }

func (m *Machine) descendantAsked(child string, request schema.ApprovalRequest) {
	request.Request, request.Lineage = child+":"+request.Request, append([]string{child}, request.Lineage...)
	m.state.Family.Requests = append(slices.Clip(m.state.Family.Requests), request)
	m.emit(schema.Event{Type: schema.EventApprovalRequested, ApprovalRequest: request})
	m.report(Report{Asked: &request})
}

func (m *Machine) descendantResolved(child string, how Resolution) {
	m.resolveRequests(func(r schema.ApprovalRequest) bool { return r.Request == child+":"+how.Request }, how)
}

func (m *Machine) withdrawRequests(match func(schema.ApprovalRequest) bool) {
	m.resolveRequests(match, Resolution{Decision: schema.DecisionCancelled})
}

func (m *Machine) resolveRequests(match func(schema.ApprovalRequest) bool, how Resolution) {
	for _, request := range take(&m.state.Family.Requests, match) {
		how.Request = request.Request
		m.emit(schema.Event{
			Type: schema.EventApprovalResolved, Decision: how.Decision, Actor: how.Actor,
			ApprovalRequest: schema.ApprovalRequest{Request: request.Request, Lineage: request.Lineage},
		})
		m.report(Report{Resolved: new(how)})
		for _, waiter := range m.takeWaiters(func(w Waiter) bool { return w.Request == request.Request }) {
			if how.By == m.nameOf(waiter.Ref) {
				m.answer(result(waiter.Ref, schema.OutcomeApplied, nil), waiter.Ref)
			} else {
				m.answer(result(waiter.Ref, schema.OutcomeRejected, unknownRequest(request.Request)), waiter.Ref)
			}
		}
	}
}

func unknownRequest(id string) *schema.Error {
	return schema.Errorf(schema.CodeUnknownRequest, "no request %q is open", id)
}

func (m *Machine) answerDescendant(ref Ref, approval *schema.Approval, by string) *schema.Error {
	activity, requests := &m.state.Activity, m.state.Family.Requests
	i := slices.IndexFunc(requests, func(r schema.ApprovalRequest) bool { return r.Request == approval.Request })
	if i < 0 || slices.ContainsFunc(activity.Waiters, func(w Waiter) bool { return w.Request == approval.Request }) {
		return unknownRequest(approval.Request)
	}
	if _, err := decide(requests[i], approval); err != nil {
		return err
	}
	if by == "" {
		by, activity.Waiters = m.nameOf(ref), append(activity.Waiters, Waiter{Ref: ref, Request: approval.Request})
	}
	answer, child := *approval, ""
	child, answer.Request, _ = strings.Cut(approval.Request, ":")
	m.post(Letter{To: child, Order: &Order{Answer: &answer, By: by}})
	return nil
}
