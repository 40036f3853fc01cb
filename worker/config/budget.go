package config

import (
	"strconv"
	"strings"

	"github.com/drover/drover/schema"
)

// Prices are the operator's. The first that fits a model applies.
type Prices []Price

// Price is in dollars for a million tokens.
type Price struct {
	// Model is a name, or the start of one and a *.
	Model                                  string
	Input, CachedInput, CacheWrite, Output float64
}

func (p Price) of(u schema.Usage) float64 {
	return (p.Input*float64(u.InputTokens) + p.CachedInput*float64(u.CachedInputTokens) +
		p.CacheWrite*float64(u.CacheWriteTokens) + p.Output*float64(u.OutputTokens)) / 1e6
}

// Cost is nil for a model that has no price.
func (p Prices) Cost(usage schema.Usage) *float64 {
	for _, price := range p {
		if start, open := strings.CutSuffix(price.Model, "*"); usage.Model == price.Model || open && strings.HasPrefix(usage.Model, start) {
			return new(price.of(usage))
		}
	}
	return nil
}

// Most is Cost, with the highest price for a model that has none.
func (p Prices) Most(usage schema.Usage) (most float64) {
	if cost := p.Cost(usage); cost != nil {
		return *cost
	}
	for _, price := range p {
		most = max(most, price.of(usage))
	}
	return most
}

// meter says what is known of the agent's spending, once it has its provider and prices.
func (a *Agent) meter() {
	switch spec := a.Driver.Spec(); {
	case spec.NoModel:
		a.Metering = schema.MeterFree
	case a.Provider == nil:
	case len(a.Prices) > 0:
		a.Metering = schema.MeterPriced
	case spec.CapsCost:
		a.Metering = schema.MeterReported
	default:
		a.Metering = schema.MeterTokens
	}
}

func readBudget(budget, prices value, agent *Agent) {
	for _, entry := range prices.pairs() {
		field := entry.fields([]string{"input", "cached_input", "cache_write", "output"})
		if !field("input").given() || !field("output").given() {
			entry.fail("needs input and output, in dollars for a million tokens")
		}
		input := field("input").amount(0)
		agent.Prices = append(agent.Prices, Price{entry.name, input, field("cached_input").amount(input), field("cache_write").amount(input), field("output").amount(0)})
	}
	if agent.meter(); !budget.given() {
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
