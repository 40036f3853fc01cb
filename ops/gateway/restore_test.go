package gateway

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
	"github.com/drover/drover/worker/backup"
)

func TestAStreamFromAfterTheBackupIsEndedAndThenRefused(t *testing.T) {
	old := testenv.NewFleet(t)
	r, ctx := newRig(t), testenv.Context(t)
	old.StartWorker(worker.Options{})
	s := old.Session("s", "shell")
	early := s.Do(&schema.Create{}, schema.OutcomeApplied).Seq
	var archive bytes.Buffer
	_, err := backup.Write(ctx, old.Conn, &archive)
	check(t, err)
	late := fmt.Sprint(s.Ending(s.Say("true"), schema.EventResponseCompleted).Seq)

	// This reader has come back before the restore, when the position is merely ahead.
	open := r.stream("s/events", "Last-Event-ID: "+late)
	_, err = backup.Restore(ctx, r.Conn, bytes.NewReader(archive.Bytes()))
	check(t, err)
	open.ends("restored")
	r.get("s/events", "Last-Event-ID: "+late).is(409, `"code":"restored"`)
	r.get("s/events?after="+late).is(409, `"code":"restored"`)

	r.withWorker()
	r.get("s/history?after="+late).is(409, `"code":"restored"`)
	for stream := r.stream(fmt.Sprint("s/events?after=", early)); ; {
		event, err := stream.next()
		if check(t, err); event.Type == schema.EventSessionRestored {
			break
		}
	}
}
