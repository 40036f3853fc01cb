package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/config"
	"github.com/drover/drover/worker/harness"
)

// An agent's output is hostile. These bound what it can put beside the values
// that go into blobs.
const (
	maxAgentName = 256
	maxAgentList = 16
)

func spill(ctx context.Context, blobs store.Blobs, event *schema.Event) error {
	return event.Spill(func(data []byte) (schema.Blob, error) {
		blob, err := blobs.Put(ctx, bytes.NewReader(data))
		if errors.Is(err, store.ErrFull) {
			// Waiting for room would also hold up the delete that makes it.
			return schema.Blob{}, nil
		}
		return blob, err
	})
}

func encodeEvent(ctx context.Context, blobs store.Blobs, event schema.Event) ([]byte, error) {
	if err := spill(ctx, blobs, &event); err != nil {
		return nil, err
	}
	data, err := event.MarshalJSON()
	if err == nil && len(data) <= store.MaxEventSize {
		return data, nil
	}
	// An event that can never be published would block all after it.
	return schema.Encode(schema.Event{
		Type: event.Type, Session: event.Session, Seq: event.Seq, Time: event.Time, Epoch: event.Epoch, Turn: event.Turn,
		Error: schema.Errorf(schema.CodeTooLarge, "the rest of this event could not be stored"),
	})
}

// bound cuts an agent's event down to what the machine may keep.
func bound(ctx context.Context, blobs store.Blobs, prices config.Prices, event harness.Event) (harness.Event, error) {
	switch event := event.(type) {
	case harness.Output:
		clip(maxAgentName, &event.Item.ID, &event.Item.CallID, &event.Item.Name)
		err := spill(ctx, blobs, &schema.Event{Item: &event.Item})
		return event, err
	case harness.ApprovalAsked:
		holder := schema.Event{ApprovalRequest: event.Request}
		// Go reads JSON to a fixed depth, and the log wraps this in a few levels more.
		if wrapped := strings.Repeat("[", 16) + string(holder.Input) + strings.Repeat("]", 16); len(holder.Input) > 0 && (!json.Valid(holder.Input) || !json.Valid([]byte(wrapped))) {
			holder.Input, _ = schema.Encode(string(holder.Input)) // a string always encodes
		}
		holder.Options = holder.Options[:min(len(holder.Options), maxAgentList)]
		for i := range holder.Options {
			clip(maxAgentName, &holder.Options[i].ID, &holder.Options[i].Label)
		}
		clip(schema.MaxNameSize, &holder.Tool, &holder.Summary)
		err := spill(ctx, blobs, &holder)
		event.Request = holder.ApprovalRequest
		return event, err
	case harness.TurnEnded:
		event.Usage = boundUsage(event.Usage, prices)
		return event, nil
	case harness.CompactionEnded:
		event.Usage = boundUsage(event.Usage, prices)
		return event, nil
	default:
		return event, nil
	}
}

// boundUsage also gives it the operator's prices, which beat the agent's.
func boundUsage(usage []schema.Usage, prices config.Prices) []schema.Usage {
	usage = usage[:min(len(usage), maxAgentList)]
	for i := range usage {
		clip(maxAgentName, &usage[i].Model)
		usage[i].CostUSD = cmp.Or(prices.Cost(usage[i]), usage[i].CostUSD)
	}
	return usage
}

func clip(size int, texts ...*string) {
	for _, text := range texts {
		*text = schema.Clip(*text, size)
	}
}
