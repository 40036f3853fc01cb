package conformance

import (
	"net/http"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv/model"
	"github.com/drover/drover/worker"
)

// However a compaction comes to nothing, the next question is answered, with the conversation before it.
var unfinishedCompactionScenarios = []scenario{
	{name: "question after a failed compaction", run: questionAfterFailedCompaction, long: true},
	{name: "question after a stopped compaction", run: questionAfterCutCompaction(false), long: true},
	{name: "question after a lost compaction", run: questionAfterCutCompaction(true), long: true},
}

// fillContext gives the agent enough to compact. The script runs when it does.
func (c *trial) fillContext(script string) {
	c.Helper()
	for range 3 { // agents keep the newest part as it is
		c.Turn("the word is plum " + model.WhenCompacting(script) + model.Big(100_000))
	}
}

func (c *trial) answersQuestion() {
	c.Helper()
	compactions := len(c.model.Requests(model.PurposeCompaction))
	c.equal(c.Turn(model.Say("answered")), "answered")
	c.holds(c.model.Last(c).Conversation, "the word is plum")
	if len(c.model.Requests(model.PurposeCompaction)) != compactions {
		c.Fatal("the question took up the compaction again")
	}
}

func questionAfterFailedCompaction(c *trial) {
	if !c.can(schema.AbilityCompact) {
		return
	}
	c.start(nil)
	c.fillContext(model.Fail(http.StatusBadRequest))
	c.Do(&schema.Compact{}, schema.OutcomeFailed)
	c.answersQuestion()
}

func questionAfterCutCompaction(workerLost bool) func(*trial) {
	return func(c *trial) {
		if !c.can(schema.AbilityCompact) {
			return
		}
		first := c.start(nil)
		c.fillContext(model.Hold("summary"))
		compaction := c.Send(&schema.Compact{})
		c.model.Await(c, "summary")
		if workerLost {
			first.Kill()
			c.fleet.StartWorker(worker.Options{})
		} else {
			c.Do(&schema.Stop{}, applied)
		}
		c.Result(compaction)
		c.model.Release("summary")
		c.answersQuestion()
	}
}
