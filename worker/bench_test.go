package worker_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

// BenchmarkWarmTurn times an empty script in a sandboxed shell, from its publish
// to its ending on the event stream, beside one publish to a stream that syncs
// each write. The two alternate, and the medians are reported.
func BenchmarkWarmTurn(b *testing.B) {
	f := testenv.NewFleet(b)
	f.StartWorker(worker.Options{})
	f.Session("s", "shell").Turn(":")
	ctx, js := b.Context(), jetStream(b, f)
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "BASELINE", Subjects: []string{"baseline"}})
	check(b, err)
	events, err := js.OrderedConsumer(ctx, "DROVER_EVT", jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverNewPolicy})
	check(b, err)
	messages, err := events.Messages()
	check(b, err)
	defer messages.Stop()
	await := func(text string) {
		for {
			msg, err := messages.Next()
			if check(b, err); bytes.Contains(msg.Data(), []byte(text)) {
				return
			}
		}
	}

	var turns, publishes []time.Duration
	body := []byte(`{"text":":"}`)
	for b.Loop() {
		start := time.Now()
		_, err := js.Publish(ctx, "drover.cmd.s.message", body)
		check(b, err)
		await(`"response.completed"`)
		turns = append(turns, time.Since(start))
		await(`"idle"`)

		// The first publish waits for what the turn left to do, so only the second is timed.
		for range 2 {
			start = time.Now()
			_, err = js.Publish(ctx, "baseline", body)
			check(b, err)
		}
		publishes = append(publishes, time.Since(start))
	}
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return all[len(all)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(turns), "ms/turn")
	b.ReportMetric(median(publishes), "ms/publish")
	b.ReportMetric(median(turns)/median(publishes), "turn/publish")
}
