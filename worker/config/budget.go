package config

import (
	"strconv"

	"github.com/drover/drover/schema"
)

// meter says what is known of the agent's spending, once it has its provider and prices.
func (a *Agent) meter() {
	switch spec := a.Driver.Spec(); {
	case spec.NoModel:
		a.Metering = schema.MeterFree
	case a.Provider == nil:
	case a.hasPrice():
		a.Metering = schema.MeterPriced
	default:
		a.Metering = schema.MeterTokens
	}
}

func readBudget(budget, prices value, agent *Agent) {
	agent.Prices = readPrices(prices)
	agent.meter()
	if !budget.given() {
		return
	}
	field := budget.fields([]string{"usd", "tokens"})
	agent.Budget = &schema.Budget{USD: field("usd").amount(0), Tokens: int64(field("tokens").count(0, 1e15))}
	if *agent.Budget == (schema.Budget{}) || field("usd").given() && agent.Budget.USD == 0 {
		budget.fail("needs usd or tokens, above 0")
	} else if err := agent.CheckBudget(*agent.Budget); err != nil {
		budget.fail("%s", err.Message)
	}
}

func (v value) amount(otherwise float64) float64 {
	if !v.given() {
		return otherwise
	}
	amount, err := strconv.ParseFloat(v.word(), 64)
	if inRange := amount >= 0 && amount <= 1e9; err != nil || !inRange {
		v.fail("must be a number of dollars, such as 2.5")
	}
	return amount
}
