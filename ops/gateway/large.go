package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"time"

	"github.com/drover/drover/schema"
)

// prepareEvents puts stand-ins in the place of the events' large values. One that a
// deletion has erased stays a preview.
func (g *Gateway) prepareEvents(ctx context.Context, events ...*schema.Event) (splicer, error) {
	large := splicer{client: g.client}
	for _, event := range events {
		for _, value := range event.Spilled() {
			_, err := large.verify(ctx, value.Blob, event.Time)
			if err == nil {
				err = large.add(value, event.Time)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return large, err
			}
		}
	}
	return large, nil
}

// prepareDiff is prepareEvents for a diff, which is of no use without its values.
func (g *Gateway) prepareDiff(ctx context.Context, diff *schema.Diff) (splicer, error) {
	large := splicer{client: g.client}
	for _, value := range diff.Spilled() {
		isUTF8, err := large.verify(ctx, value.Blob, time.Time{})
		if err != nil {
			return large, err
		}
		if value.IsText && !isUTF8 {
			// A stand-in that is not UTF-8 either goes where the patch would, to patch_data.
			diff.Patch = "\xff" + rand.Text()
			diff.PatchBlob = nil
			standIn, _ := schema.Encode([]byte(diff.Patch)) // bytes always encode
			large.gaps = append(large.gaps, gap{standIn: standIn, blob: value.Blob, copy: copyBase64})
		} else if err := large.add(value, time.Time{}); err != nil {
			return large, err
		}
	}
	return large, nil
}

// answerLarge is answer for a value that has stand-ins.
func answerLarge[T any](x *exchange, large splicer, value T) error {
	if len(large.gaps) == 0 {
		return answer(x, http.StatusOK, value)
	}
	data, err := schema.Encode(value)
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", "application/json")
	return large.write(x.Context(), x, append(data, '\n'))
}

func (g *Gateway) history(x *exchange) error {
	query, err := parameters[schema.HistoryQuery](x)
	if err != nil {
		return err
	}
	ctx, cancel := x.patience()
	defer cancel()
	page, err := g.client.History(ctx, x.session, query)
	if err != nil {
		return err
	}
	order := slices.All(page.Events)
	if query.Backwards() {
		order = slices.Backward(page.Events)
	}
	var kept []*schema.Event
	var size int64
	for i, event := range order {
		size += event.LargeSize()
		if size > g.largePage && len(kept) > 0 {
			page.More = true
			break
		}
		kept = append(kept, &page.Events[i])
	}
	if query.Backwards() {
		page.Events = page.Events[len(page.Events)-len(kept):]
	} else {
		page.Events = page.Events[:len(kept)]
	}
	large, err := g.prepareEvents(ctx, kept...)
	if err != nil {
		return err
	}
	return answerLarge(x, large, page)
}

func (g *Gateway) diff(x *exchange) error {
	if _, err := parameters[struct{}](x); err != nil {
		return err
	}
	ctx, cancel := x.patience()
	defer cancel()
	diff, err := g.client.Diff(ctx, x.session)
	if err != nil {
		return err
	}
	large, err := g.prepareDiff(ctx, &diff)
	if err != nil {
		return err
	}
	return answerLarge(x, large, diff)
}
