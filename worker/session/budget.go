package session

import "github.com/drover/drover/schema"

// A budget is for a whole tree. A child may spend what its parent had left when it was last
// told, and reports each model call. Once the parent's sum is at its cap, it tells all its
// children that nothing is left. So the tree overshoots by the calls that are under way then.

// Spending is what a session has spent, beside its Usage, and what holds it back.
type Spending struct {
	// Metered is what the proxy has counted, and Departed what deleted children spent.
	Metered  schema.Budget `json:"metered,omitzero"`
	Departed schema.Budget `json:"departed,omitzero"`
	// Ceiling is the operator's, as of the last command or launch.
	Ceiling *schema.Budget `json:"ceiling,omitempty"`
	// Given is the parent's last word, and Shared the session's own when it last told
	// its children.
	Given  Allowance `json:"given,omitzero"`
	Shared Allowance `json:"shared,omitzero"`
}

// Allowance caps all that a session and its descendants have spent and will.
type Allowance struct {
	schema.Budget
	Exhausted bool `json:"exhausted,omitempty"`
}

// Metered is what the agent's model calls have used since the last.
type Metered struct{ Spent schema.Budget }

// CallModel asks whether the agent may call a model. If the budget is used up, its turn is ended.
type CallModel struct {
	Model string
	// Priced says that the cost of the call will be known.
	Priced bool
}

func (s Metered) applyTo(m *Machine) {
	if spending := &m.state.Spending; m.state.Exists() {
		spending.Metered = spending.Metered.Plus(s.Spent)
	}
}

func (c CallModel) answer(m *Machine) (struct{}, *schema.Error) {
	if err := m.overBudget(); err != nil {
		Abort{err}.applyTo(m)
		return struct{}{}, err
	}
	if !c.Priced && m.state.Allowance().USD > 0 {
		// The turn goes on if it can do without this call.
		return struct{}{}, schema.Errorf(schema.CodeUnsupported,
			"the model %q has no known price; give a budget in tokens, or have the operator set prices",
			schema.Clip(c.Model, schema.MaxNameSize))
	}
	return struct{}{}, nil
}

// Spent is by the session and its descendants. Where the proxy and the agent differ, the
// higher figure counts.
func (s *State) Spent() schema.Budget {
	var reported schema.Budget
	for _, usage := range s.Activity.Usage {
		if reported.Tokens += usage.Tokens(); usage.CostUSD != nil {
			reported.USD += *usage.CostUSD
		}
	}
	spent := s.Spending.Departed.Plus(schema.Budget{USD: max(reported.USD, s.Spending.Metered.USD), Tokens: max(reported.Tokens, s.Spending.Metered.Tokens)})
	for _, child := range s.Family.Children {
		spent = spent.Plus(child.Standing.Spent)
	}
	return spent
}

// Allowance is the tightest of all that applies to the session.
func (s *State) Allowance() Allowance {
	allowed := s.Spending.Given
	if allowed.Budget = allowed.Within(s.Spending.Ceiling).Within(s.Profile.Settings.Budget); allowed.Budget != (schema.Budget{}) {
		spent := s.Spent()
		allowed.Exhausted = allowed.Exhausted || allowed.USD > 0 && spent.USD >= allowed.USD || allowed.Tokens > 0 && spent.Tokens >= allowed.Tokens
	}
	return allowed
}

// overBudget says why no more may be spent, if that is so.
func (m *Machine) overBudget() *schema.Error {
	allowed, grant := m.state.Allowance(), m.process.grant
	switch {
	case allowed == Allowance{}:
		return nil
	case m.state.Spending.Given.Exhausted:
		return schema.Errorf(schema.CodeBudgetExceeded, "the budget that this sub-agent shares with its parent is used up")
	case allowed.Exhausted:
		limit, _ := schema.Encode(allowed.Budget) // these hold two numbers
		spent, _ := schema.Encode(m.state.Spent())
		return schema.Errorf(schema.CodeBudgetExceeded, "the budget of %s is used up: %s is spent", limit, spent)
	case grant == nil:
		return nil
	default:
		return grant.Offer.CheckBudget(allowed.Budget)
	}
}

// allowanceFor is what a child has spent and all that is left.
func (m *Machine) allowanceFor(child *Child) *Allowance {
	allowed, spent := m.state.Allowance(), m.state.Spent()
	if allowed.USD > 0 && !allowed.Exhausted {
		allowed.USD += child.Standing.Spent.USD - spent.USD
	}
	if allowed.Tokens > 0 && !allowed.Exhausted {
		allowed.Tokens += child.Standing.Spent.Tokens - spent.Tokens
	}
	return &allowed
}

// shareBudget tells the children when the session's cap has changed, or has been reached.
func (m *Machine) shareBudget() {
	allowed := m.state.Allowance()
	if allowed == m.state.Spending.Shared {
		return
	}
	m.state.Spending.Shared = allowed
	for _, child := range m.state.Family.Children {
		m.post(Letter{To: child.ID, Order: &Order{Allowance: m.allowanceFor(&child)}})
	}
}
