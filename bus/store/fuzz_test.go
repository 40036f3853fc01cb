package store

import (
	"errors"
	"testing"

	"github.com/drover/drover/schema"
)

func FuzzEntry(f *testing.F) {
	f.Add([]byte(`{"v":1,"tag":"A","epoch":1,"seq":2,"published":0,"cursor":{"stream":1,"seq":1,"time":1},"base":1,"record":{},"events":[{"seq":1},{"seq":2}]}`))
	f.Add([]byte(`{"v":1,"seq":9,"erase":{"log":3,"events":2,"epoch":1},"spilled":{"id":"s.value.1.A","size":1,"sha256":"00"}}`))
	f.Add([]byte(`{"v":1,"seq":1,"events":[{},{},{}]}`))
	f.Add([]byte(`{"v":2,"seq":"later"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := decodeEntry(stored{Seq: 1, Data: data})
		if err != nil {
			if !errors.Is(err, ErrFormat) {
				t.Fatalf("%v would be retried for ever", err)
			}
			return
		}
		var last uint64
		for _, event := range e.logged(1) {
			if event.Seq <= last || event.Seq > e.Seq {
				t.Fatalf("event %d follows %d in an entry up to %d", event.Seq, last, e.Seq)
			}
			last = event.Seq
		}
		if _, err := schema.Encode(e); err != nil {
			t.Fatal(err)
		}
	})
}
