package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/runner"
	"github.com/drover/drover/worker/session"
)

const (
	answerTimeout = 20 * time.Second
	ownerTimeout  = time.Second
	// maxPageBytes keeps a page, with its last entry, within one message.
	maxPageBytes = store.MaxEventSize
)

// answer replies to a query from a goroutine of its own.
func (t *tenure) answer(question store.Question) {
	if !question.Forwarded {
		select {
		case t.answering <- struct{}{}:
		case <-t.ctx.Done():
			return
		}
	}
	t.spawn(func() {
		ctx, cancel := context.WithTimeout(t.ctx, answerTimeout)
		defer cancel()
		answer, err := t.query(ctx, question)
		if !question.Forwarded {
			<-t.answering
		}
		if err != nil {
			failure, _ := errors.AsType[*schema.Error](err)
			answer = schema.Failure{Error: cmp.Or(failure, schema.Errorf(schema.CodeNotReady, "%v", err))}
		}
		// The asker of a worker that is gone tries again, and reaches another.
		if t.ctx.Err() == nil {
			question.Answer(answer)
		}
	})
}

func (t *tenure) query(ctx context.Context, q store.Question) (any, error) {
	if q.Query == "" {
		return t.list(ctx, q.Body)
	}
	if q.Forwarded {
		return t.answerAsOwner(ctx, q)
	}
	if err := schema.ValidateSession(q.Session); err != nil {
		return nil, err
	}
	var history schema.HistoryQuery
	var err error
	switch q.Query {
	case schema.QueryHistory:
		err = schema.Decode(q.Body, &history)
	case schema.QueryInfo, schema.QueryModels:
		err = schema.Decode(q.Body, &struct{}{})
	case "resources", "screen", "files", "file", "diff":
		err = schema.Errorf(schema.CodeUnsupported, "query %q is not supported", q.Query)
	default:
		err = schema.Errorf(schema.CodeInvalid, "unknown query %q", schema.Clip(string(q.Query), 128))
	}
	if err != nil {
		return nil, err
	}
	return store.Retried(ctx, func() (any, error) {
		loaded, err := runner.Load(ctx, t.conn, q.Session)
		switch {
		case err != nil:
			return nil, err
		case !loaded.State.Exists():
			return nil, session.UnknownSession(q.Session)
		case q.Query == schema.QueryHistory:
			return t.history(ctx, q.Session, loaded, history)
		case q.Query == schema.QueryModels:
			return t.models(ctx, q.Session, loaded)
		default:
			return t.info(ctx, q.Session, loaded), nil
		}
	})
}

// answerAsOwner gives what only a session's owner knows.
func (t *tenure) answerAsOwner(ctx context.Context, q store.Question) (any, error) {
	r := t.runnerOf(q.Session)
	switch {
	case r == nil:
		return nil, runner.ErrStarting
	case q.Query == schema.QueryModels:
		models, err := r.Models(ctx)
		return schema.Models{Models: models}, err
	default:
		return r.Partial(), nil
	}
}

func askOwner[Answer any](ctx context.Context, conn *store.Conn, id string, query schema.Query) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, ownerTimeout)
	defer cancel()
	lease, err := conn.Lease(ctx, id)
	if err != nil || lease.Worker == "" {
		return answer, cmp.Or(err, errNoOwner)
	}
	err = conn.Ask(ctx, conn.OwnerSubject(lease.Worker, id, query), nil, &answer)
	return answer, err
}

var errNoOwner = errors.New("the session has no owner")

func (t *tenure) info(ctx context.Context, id string, loaded runner.Loaded) schema.Info {
	info := loaded.State.Info(id)
	if info.LastSeq = loaded.Head.Seq; info.Turn != "" {
		info.Partial, _ = askOwner[*schema.Partial](ctx, t.conn, id, schema.QueryInfo) // the rest is true without it
	}
	return info
}

func (t *tenure) models(ctx context.Context, id string, loaded runner.Loaded) (schema.Models, error) {
	offer, err := t.Offer(ctx, loaded.State.Profile.Settings)
	if err != nil {
		return schema.Models{}, err
	}
	if offer != nil && !offer.Can(schema.AbilityModel) {
		return schema.Models{}, offer.Require(schema.AbilityModel)
	}
	models, err := askOwner[schema.Models](ctx, t.conn, id, schema.QueryModels)
	if err != nil && schema.CodeOf(err) == "" {
		t.attend(store.Ring{Session: id, Wake: true})
		err = runner.ErrStarting
	}
	return models, err
}

// historyPage is a schema.History whose events are passed on as they are stored.
type historyPage struct {
	Events  []json.RawMessage `json:"events"`
	LastSeq uint64            `json:"last_seq"`
	More    bool              `json:"more"`
}

func (t *tenure) history(ctx context.Context, id string, loaded runner.Loaded, query schema.HistoryQuery) (historyPage, error) {
	page := historyPage{Events: []json.RawMessage{}, LastSeq: loaded.Head.Seq}
	limit, err := pageSize(query.Limit)
	if err != nil {
		return page, err
	}
	after, last := max(query.After, loaded.State.Profile.After), loaded.Head.Seq
	if query.Before > 0 {
		last = min(last, query.Before-1)
	}
	if after >= last {
		return page, nil
	}
	selected, backwards := int(last-after), query.Before > 0 && query.After == 0
	if selected > limit && backwards {
		after = last - uint64(limit)
	} else if selected > limit {
		last = after + uint64(limit)
	}
	size := 0
	for event, err := range t.conn.Events(ctx, id, loaded.Head, after, 0) {
		if err != nil {
			return page, err
		}
		if size += len(event.Data); event.Seq > last || size > maxPageBytes && !backwards {
			break
		}
		for page.Events = append(page.Events, event.Data); size > maxPageBytes; page.Events = page.Events[1:] {
			size -= len(page.Events[0])
		}
	}
	page.More = len(page.Events) < selected
	return page, nil
}

func pageSize(limit int) (int, error) {
	if limit < 0 {
		return 0, schema.Errorf(schema.CodeInvalid, `"limit" cannot be negative`)
	}
	return min(cmp.Or(limit, schema.DefaultPageSize), schema.MaxPageSize), nil
}

func (t *tenure) list(ctx context.Context, body []byte) (schema.List, error) {
	page := schema.List{Sessions: []schema.Summary{}}
	var query schema.ListQuery
	if err := schema.Decode(body, &query); err != nil {
		return page, err
	}
	if err := query.Validate(); err != nil {
		return page, err
	}
	limit, err := pageSize(query.Limit)
	if err == nil {
		err = store.Retry(ctx, func() error { return t.rows.sync(ctx) })
	}
	if err != nil {
		return page, err
	}
	ids := t.rows.mirror.Select(func(id string, row store.Row) bool {
		return id > query.Cursor && query.Matches(row.Summary)
	})
	slices.Sort(ids)
	size := 0
	for i, id := range ids {
		row := t.rows.mirror.Get(id)
		data, _ := schema.Encode(row.Summary) // it was decoded from JSON
		if size += len(data); i == limit || size > maxPageBytes {
			page.Cursor = ids[i-1]
			break
		}
		if row.Session != "" {
			page.Sessions = append(page.Sessions, row.Summary)
		}
	}
	return page, nil
}
