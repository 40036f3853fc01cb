package worker

import (
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/runner"
)

func TestASlowWorkerIsAwaitedOnlyIfAnotherWouldCostTheSessionItsFilesOrItsMessage(t *testing.T) {
	self := schema.Worker{ID: "self", Name: "self", Slots: 1, Agents: []schema.Offer{{Name: "a"}}}
	slow := schema.Worker{ID: "slow", Name: "slow", Slots: 1, Agents: []schema.Offer{{Name: "a", Args: []string{"--fast"}}}}
	plain, fast := schema.Settings{Agent: "a"}, schema.Settings{Agent: "a", Args: []string{"--fast"}}
	for name, test := range map[string]struct {
		need   runner.Need
		chosen string
	}{
		"saved files":      {runner.Need{Settings: plain, Holder: "slow"}, "self"},
		"unsaved files":    {runner.Need{Settings: plain, Holder: "slow", Unsaved: true}, ""},
		"its own settings": {runner.Need{Settings: fast}, ""},
	} {
		f := newFleet()
		f.workers = []schema.Worker{self, slow}
		f.suspect(slow.ID)
		if chosen, _ := f.choose(self, test.need); chosen.ID != test.chosen {
			t.Errorf("%s: %q was chosen, want %q", name, chosen.ID, test.chosen)
		}
		f.workers = f.workers[:1]
		if chosen, _ := f.choose(self, test.need); chosen.ID != self.ID {
			t.Errorf("%s: a worker with no heartbeat is awaited", name)
		}
	}
}
