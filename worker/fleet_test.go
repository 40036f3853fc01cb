package worker

import (
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/runner"
)

func TestAWorkerThatHasNotSeenTheFleetYetPlacesASessionOnItself(t *testing.T) {
	view, self := newFleet(), schema.Worker{ID: "self", Slots: 1, Agents: []schema.Offer{{Name: "shell"}}}
	if chosen, found := view.choose(self, runner.Need{Settings: schema.Settings{Agent: "shell"}}); !found || chosen.ID != self.ID {
		t.Fatalf("chose %v", chosen)
	}
}
