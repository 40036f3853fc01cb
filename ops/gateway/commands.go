package gateway

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
)

func (g *Gateway) command(x *exchange) error {
	options, err := parameters[struct {
		Wait string `json:"wait"`
	}](x)
	if err != nil {
		return err
	}
	await := map[string]func(context.Context, bus.Sent) (schema.Event, error){"result": g.client.Result, "ending": g.client.Last}[options.Wait]
	if await == nil && options.Wait != "" {
		return schema.Errorf(schema.CodeInvalid, `"wait" must be result or ending`)
	}
	command, err := x.command()
	if err != nil {
		return err
	}
	if await == nil {
		receipt, err := deliver(x, command, g.client.Post)
		if err != nil {
			return err
		}
		return answer(x, http.StatusAccepted, receipt)
	}
	sent, err := deliver(x, command, g.client.Send)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.Context(), g.pace.wait)
	defer cancel()
	defer context.AfterFunc(g.draining, cancel)()
	event, err := await(ctx, sent)
	if err == nil {
		err = g.resolve(ctx, x, &event)
	}
	switch {
	case err == nil:
		return answer(x, http.StatusOK, event)
	case ctx.Err() != nil:
		return answer(x, http.StatusAccepted, schema.Receipt{ID: sent.ID, CommandSeq: sent.CommandSeq})
	default:
		return err
	}
}

func (x *exchange) command() (schema.Command, error) {
	body, err := x.body(schema.MaxCommandSize)
	if err != nil {
		return nil, err
	}
	request := schema.ParseCommand(schema.CommandName(x.PathValue("command")), body)
	if request.Error != nil {
		return nil, request.Error
	}
	return request.Command, x.caller.reachesAllOf(request)
}

func deliver[Proof any](x *exchange, command schema.Command, put func(context.Context, string, schema.Command) (Proof, error)) (Proof, error) {
	ctx, cancel := x.patience()
	defer cancel()
	proof, err := put(ctx, x.session, command)
	if err != nil && schema.CodeOf(err) == "" {
		err = schema.Errorf(schema.CodeNotReady, "the broker may hold the command or not; send it again with the id %q: %v", command.Head().ID, err)
	}
	return proof, err
}

func (g *Gateway) upload(x *exchange) error {
	data, err := x.body(schema.MaxBlobSize)
	if err != nil {
		return err
	}
	ctx, cancel := x.patience()
	defer cancel()
	blob, err := g.client.Upload(ctx, x.session, data)
	if err != nil {
		return err
	}
	return answer(x, http.StatusCreated, blob)
}

func (g *Gateway) download(x *exchange) error {
	ctx, cancel := context.WithCancel(x.Context())
	defer cancel()
	// Only the finding is bounded, since a large blob may take long.
	finding := time.AfterFunc(g.pace.fleet, cancel)
	blob, content, err := g.client.Download(ctx, x.session, x.PathValue("blob"))
	if finding.Stop(); err != nil {
		return err
	}
	x.w.Header().Set("Content-Disposition", "attachment")
	x.begin(http.StatusOK, "application/octet-stream", blob.Size)
	_, _ = io.Copy(x, content) // the reader finds it shorter than was announced
	return nil
}
