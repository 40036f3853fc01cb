package schema

import "math"

// Budget caps what a session and its descendants may spend together. A zero field is no
// cap. The same shape says what they have spent.
type Budget struct {
	USD float64 `json:"usd,omitempty"`
	// Tokens counts all of them: input, cached, written to the cache and output.
	Tokens int64 `json:"tokens,omitempty"`
}

// Plus adds what was spent.
func (b Budget) Plus(more Budget) Budget { return Budget{b.USD + more.USD, b.Tokens + more.Tokens} }

// Within returns the tighter of each cap. The other may be nil.
func (b Budget) Within(other *Budget) Budget {
	if other == nil {
		return b
	}
	return Budget{tighter(b.USD, other.USD), tighter(b.Tokens, other.Tokens)}
}

func tighter[T int64 | float64](a, b T) T {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (b *Budget) validate() error {
	if b != nil && (b.USD < 0 || b.USD > 1e9 || b.Tokens < 0 || b.Tokens > math.MaxInt64/4) {
		return Errorf(CodeInvalid, `"budget" needs amounts above 0 and of a sane size; leave one out for no cap`)
	}
	return nil
}

// Tokens is the sum of the four counts.
func (u Usage) Tokens() int64 {
	return u.InputTokens + u.CachedInputTokens + u.CacheWriteTokens + u.OutputTokens
}

// Metering is how much is known of what an agent spends.
type Metering string

// The kinds of metering. With none, the agent's model calls do not pass the worker.
const (
	// MeterTokens is for an agent whose model has no price.
	MeterTokens Metering = "tokens"
	// MeterPriced is tokens, and their cost at the operator's or the shipped prices.
	MeterPriced Metering = "priced"
	// MeterFree is for an agent that has no model.
	MeterFree Metering = "free"
)

// CheckBudget is an error if the agent could not be held to a budget.
func (o Offer) CheckBudget(budget Budget) *Error {
	switch {
	case budget == Budget{}:
		return nil
	case o.Metering == "":
		return Errorf(CodeUnsupported, "agent %q can have no budget, since its model calls do not pass the worker", o.Name)
	case budget.USD > 0 && o.Metering == MeterTokens:
		return Errorf(CodeUnsupported, "the cost of agent %q is unknown, as its model has no price; give a budget in tokens, or have the operator set prices", o.Name)
	default:
		return nil
	}
}

// CheckCeiling is CheckBudget for one that a caller asks for, which may be nil.
func (o Offer) CheckCeiling(budget *Budget) *Error {
	if budget == nil {
		return nil
	}
	if held := budget.Within(o.Budget); held.USD < budget.USD || held.Tokens < budget.Tokens {
		ceiling, _ := Encode(o.Budget) // it holds two numbers
		return Errorf(CodeInvalid, "agent %q allows a budget of at most %s", o.Name, ceiling)
	}
	return o.CheckBudget(*budget)
}
