package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/schema"
)

// asTree puts each session after its parent, and gives the lines to draw before its id.
// One whose parent is not among them stands as a root.
func asTree(sessions []schema.Summary) (ordered []schema.Summary, branches map[string]string) {
	branches, children := map[string]string{}, map[string][]schema.Summary{}
	for _, s := range sessions {
		branches[s.Session], children[s.Parent] = "", append(children[s.Parent], s)
	}
	var add func(s schema.Summary, trunk string)
	add = func(s schema.Summary, trunk string) {
		ordered = append(ordered, s)
		below := children[s.Session]
		slices.SortStableFunc(below, func(a, b schema.Summary) int { return a.CreatedAt.Compare(b.CreatedAt) })
		for i, child := range below {
			branch, onward := "├─ ", "│  "
			if i == len(below)-1 {
				branch, onward = "└─ ", "   "
			}
			branches[child.Session] = trunk + branch
			add(child, trunk+onward)
		}
	}
	for _, s := range sessions {
		if _, listed := branches[s.Parent]; !listed {
			add(s, "")
		}
	}
	return ordered, branches
}

func familyRows(info schema.Info) (rows [][]string) {
	for _, child := range info.Children {
		rows = append(rows, []string{"child", joinPresent(": ", describeChild(child), describeError(child.TaskError), brief(child.Preview))})
	}
	if info.Inbox > 0 {
		rows = append(rows, []string{"inbox", fmt.Sprint(info.Inbox, " unread")})
	}
	for _, wait := range info.Waits {
		rows = append(rows, []string{"waits", describeWait(wait)})
	}
	return rows
}

func describeChild(child schema.Child) string {
	state := string(child.TaskStatus)
	switch {
	case child.Deleted:
		state = "deleted"
	case child.Busy && child.TaskStatus != schema.TaskInProgress:
		state = "busy"
	}
	return oneLine(joinPresent(" ", child.ID, "("+joinPresent(": ", child.Agent, schema.Clip(child.Title, 60))+")", state))
}

// describeChildEvent says of a result what the parent will find in its inbox.
func describeChildEvent(event schema.Event) string {
	if event.Type != schema.EventChildCompleted {
		return describeChild(*event.Child)
	}
	child := *event.Child
	child.Busy, child.TaskStatus = false, event.Status
	facts := []string{describeChild(child), describeError(event.Error)}
	if event.Interim {
		facts = append(facts, "more to follow")
	}
	if event.ExitCode != nil {
		facts = append(facts, fmt.Sprint("exit status ", *event.ExitCode))
	}
	if event.PatchBlob != nil {
		facts = append(facts, "a patch of "+formatSize(event.PatchBlob.Size))
	}
	return joinPresent(": ", joinPresent("; ", facts...), brief(event.Output))
}

// describeAsker names the descendant that a request comes from, and is empty for a session's own.
func describeAsker(request schema.ApprovalRequest) string {
	return labelled("sub-agent", strings.Join(request.Lineage, " > "))
}

// describeRequest is a request's summary, with its asker.
func describeRequest(request schema.ApprovalRequest) string {
	return joinPresent(": ", describeAsker(request), request.Summary)
}

func describeWait(wait schema.Wait) string {
	until := ""
	if !wait.Until.IsZero() {
		until = wait.Until.Local().Format(time.DateTime)
	}
	return joinPresent(" ", labelled("for the signal", wait.Signal), labelled("until", until))
}
