package runner

import (
	"context"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/session"
	"github.com/drover/drover/worker/terminal"
)

// findTimeout bounds the search for a transfer's target.
const findTimeout = 10 * time.Second

// parcel is all that a transfer moves. Between the two runners it is the transfer's
// goroutine's.
type parcel struct {
	// aux is nil for the agent's terminal, and site for one that moves alone.
	aux      *auxiliary
	site     *site
	agent    *agentRun
	ready    *readyAgent
	terminal *terminal.Terminal
}

// transferRun is the transfer that is under way.
type transferRun struct {
	session.Transfer
	// parcels gets the parcel, or nil if the transfer is called off.
	parcels chan *parcel
}

func (r *Runner) beginTransfer(effect session.Transfer) {
	ctx, run := r.work.ctx, transferRun{effect, make(chan *parcel, 1)}
	r.transfer = run
	r.work.start(func() {
		target, err := r.findTarget(ctx, effect)
		if err == nil {
			defer target.Post(session.Forget{})
		}
		if r.report(ctx, session.Promised{Error: err}); err != nil {
			return
		}
		var p *parcel
		select {
		case p = <-run.parcels:
		case <-ctx.Done():
			select {
			case p = <-run.parcels:
			default:
			}
		}
		if p != nil {
			r.report(ctx, session.HandedOver{Error: r.deliverParcel(p, effect.Cargo, target)})
		}
	})
}

// findTarget returns the target's runner once that has promised to take the terminal.
func (r *Runner) findTarget(ctx context.Context, effect session.Transfer) (*Runner, *schema.Error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	target, err := r.host.Worker.Neighbour(ctx, effect.To)
	if err != nil {
		return nil, err
	}
	err = target.inLoop(ctx, func() *schema.Error {
		state := target.machine.State()
		grant, offered := r.host.grant(state.Profile.Settings.Agent)
		if state.Exists() && !offered {
			return schema.Errorf(schema.CodeInvalid, "this worker does not offer the agent of session %q", effect.To)
		}
		_, err := session.Ask(target.machine, time.Now(), session.Expect{Cargo: effect.Cargo, Grant: grant})
		return err
	})
	if err != nil && ctx.Err() != nil {
		target.Post(session.Forget{})
	}
	return target, err
}

// handOver lets go of the terminal and of what goes with it.
func (r *Runner) handOver(effect session.HandOver) {
	cargo, id := r.transfer.Cargo, r.transfer.Cargo.Terminal.ID
	if effect.CalledOff {
		r.transfer.parcels <- nil
		return
	}
	p := &parcel{}
	if aux := r.auxiliaries[id]; id != agentScreen.ResourceID() {
		p.aux = aux
		delete(r.auxiliaries, id)
	} else {
		p.agent, p.ready, r.agent = r.agent, r.current.Swap(nil), nil
	}
	if cargo.Whole {
		r.agent = nil
		p.site, r.site = r.site, nil
	}
	r.transfer.parcels <- p
}

func (r *Runner) deliverParcel(p *parcel, cargo session.Cargo, target *Runner) *schema.Error {
	id := cargo.Terminal.ID
	failure := schema.Errorf(schema.CodeTerminalExited, "%s ended on its way", id)
	if p.aux != nil {
		select {
		case p.aux.detach <- struct{}{}:
		case <-p.aux.gone:
			p.aux = nil
		}
	}
	if p.aux != nil || p.agent != nil {
		p.terminal = r.screens.remove(id)
		if p.site == nil && p.aux.site != nil {
			_ = p.aux.site.leave(false) // it has logged any survivors
			p.aux.site = nil
		}
		// Once the step has run, the parcel is the target's, whatever else fails.
		adopted := false
		failure = target.inLoop(r.tenure, func() *schema.Error {
			err := target.adopt(p, cargo, r)
			adopted = err == nil
			return err
		})
		if adopted {
			return failure
		}
	}
	if p.aux != nil {
		p.aux.end()
	}
	if p.site != nil {
		p.site.work.stop()
	}
	return failure
}

// adopt runs in the target's loop.
func (r *Runner) adopt(p *parcel, cargo session.Cargo, source *Runner) *schema.Error {
	grant, _ := r.host.grant(r.machine.State().Profile.Settings.Agent)
	token, err := session.Ask(r.machine, time.Now(), session.Adopt{Cargo: cargo, Grant: grant})
	if err != nil {
		return err
	}
	r.host.Worker.Squeeze(r)
	r.slotted = true
	if p.site != nil {
		if r.site != nil {
			r.site.work.stop()
		}
		r.takeSite(p.site)
		if err := source.files.MoveTo(r.files, token); err != nil {
			// The checkpoint that follows fails, and tells the session.
			r.log.Error().Err(err).Msg("cannot take over a transferred terminal's files")
		}
	}
	r.screens.add(cargo.Terminal.ID, p.terminal)
	if p.aux != nil {
		r.tend(&auxiliary{id: p.aux.id, grace: p.aux.grace, terminal: p.terminal, site: p.site}, nil)
	} else {
		r.agent = p.agent
		r.current.Store(p.ready)
	}
	return nil
}
