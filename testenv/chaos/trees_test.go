package chaos

import (
	"context"
	"fmt"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv/model"
)

func (r *rig) handedOff() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.handoffs
}

func (r *rig) addHandoffs(count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handoffs += count
}

func (r *rig) treeIsDue() bool {
	return r.handedOff()*r.plan.commands < r.sent()*r.plan.handoffs
}

// witnessed is a script that leaves a word in the tree's witness and in a file, and prints it.
func witnessed(root, word, work string) string {
	return fmt.Sprintf("echo %s >> /witness/%s; %s; echo %[1]s | tee %[1]s", word, root, work)
}

// delegation is a script that gives tasks to new children, some of which delegate or wait
// in turn. An answer never quotes the inbox, so the checker sees each reading once.
func (p *publisher) delegation(root string, tasks, depth int) (script string) {
	for range tasks {
		work := ":"
		if p.random.IntN(4) == 0 {
			work = fmt.Sprintf("sleep 0.%d", 1+p.random.IntN(4))
		}
		agent, task := "shell", witnessed(root, p.newID(), work)
		if roll := p.random.IntN(10); roll < 3 {
			agent, task = "api", model.Shell(task)
			if roll == 0 && depth < schema.DefaultMaxDepth {
				task += p.delegation(root, 1+p.random.IntN(2), depth+1)
			} else if roll == 1 {
				task += model.Own("sys_wait", `{"seconds":1}`)
			}
		}
		script += model.Delegate(agent, task)
	}
	return script + model.WhenWoken(model.Say("read"))
}

// plant starts a tree and follows its root until that is at rest. It sends no command that
// could mend one that is stuck, but for the signal, the stop or the delete that it has drawn.
func (p *publisher) plant() {
	root, tasks := "tree_"+strings.ReplaceAll(p.newID(), "-", "_"), 1+p.random.IntN(5)
	script, header := p.delegation(root, tasks, 1), schema.Header{ID: p.newID()}
	var command schema.Command
	switch roll := p.random.IntN(20); {
	case roll < 2:
		command = &schema.Stop{Header: header}
	case roll < 4:
		command = &schema.Delete{Header: header}
	case roll < 7:
		script, command = model.Own("sys_wait", `{"signal":"go"}`)+script, &schema.Signal{Header: header, Signal: "go"}
	case roll < 10: // the signal races the time
		script, command = script+model.Own("sys_wait", `{"signal":"go","seconds":1}`), &schema.Signal{Header: header, Signal: "go"}
	case roll < 13:
		script += model.Own("sys_wait", fmt.Sprintf(`{"seconds":%d}`, 1+p.random.IntN(3)))
	}
	_, isSignal := command.(*schema.Signal)
	// The command follows so many of the root's events, or the end of its turn and a rest.
	countdown, toChild := p.random.IntN(20+5*tasks), !isSignal && p.random.IntN(3) == 0

	p.rig.addHandoffs(tasks)
	results := 0
	defer func() { p.rig.addHandoffs(results - tasks) }()
	sent := p.send(root, &schema.Message{Header: schema.Header{ID: p.newID()}, Settings: schema.Settings{Agent: "api"}, Text: script})
	ctx, cancel := context.WithTimeout(p.ctx, 2*outagePatience)
	defer cancel()
	target, ended := root, false
	for event, err := range p.client.Watch(ctx, root, sent.After) {
		if err != nil {
			p.rig.breach("session %s never came to rest: %w", root, err)
			return
		}
		ended = ended || event.Type.IsEnding()
		resting := ended && event.Type == schema.EventStatus && (event.Status == schema.StatusIdle || event.Status == schema.StatusFailed)
		if event.Type == schema.EventChildCompleted && !event.FollowUp {
			results++
		}
		// Only a child that has been heard from is known to exist.
		if toChild && event.Type == schema.EventChildCompleted {
			target = event.Child.ID
		}
		if countdown--; command != nil && (countdown < 0 || resting && event.Reason != schema.ReasonChildren) {
			p.send(target, command)
			if target == root && command.Name() == schema.CommandDelete {
				results = 0
				return
			}
			command = nil
		}
		if resting && event.Reason != schema.ReasonChildren && event.Reason != schema.ReasonWait {
			return
		}
	}
}
