package worker_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
)

// awaitErased waits until no stream holds the word "secret", nor any blob of the session.
func awaitErased(t *testing.T, f *testenv.Fleet, session string) {
	t.Helper()
	ctx := testenv.Context(t)
	testenv.Eventually(t, func() error {
		for _, name := range []string{"DROVER_LOG", "DROVER_EVT", "DROVER_CMD", "KV_DROVER_SESSIONS"} {
			s := stream(t, f, name)
			for seq := uint64(1); seq <= s.CachedInfo().State.LastSeq; seq++ {
				if msg, err := s.GetMsg(ctx, seq); err == nil && bytes.Contains(msg.Data, []byte("secret")) {
					return fmt.Errorf("%s still has %s", name, msg.Data)
				}
			}
		}
		if blobs := subjects(t, f, "OBJ_DROVER_BLOBS", "$O.DROVER_BLOBS.C."+session+".>"); len(blobs) > 0 {
			return fmt.Errorf("blobs are left: %v", blobs)
		}
		return nil
	})
}

func TestADeleteFreesEverythingAndTheIDStartsAfresh(t *testing.T) {
	f := newFleet(t)
	w := f.StartWorker(worker.Options{})
	s, neighbour, marker := f.Session("s", "shell"), f.Session("s2", "shell"), testenv.NewSleeper()
	neighbour.Turn("echo kept > other")
	s.Send(&schema.Create{Settings: schema.Settings{Title: "secret"}})
	s.Turn("export X=secret; yes secret | head -c 100000 | tee private")
	running, queued := s.Say("echo secret; "+string(marker)), s.Say("echo secret")
	marker.Await(t, 1)
	deletion := &schema.Delete{}
	s.Do(deletion, schema.OutcomeApplied)
	equal(t, marker.Alive(), 0)
	awaitErased(t, f, "s")
	awaitGone(t, w, "private")
	for _, sent := range []bus.Sent{running, queued} {
		_, err := f.Client.Ending(testenv.Context(t), sent)
		equal(t, schema.CodeOf(err), schema.CodeUnknownSession)
	}
	_, err := f.Client.Info(testenv.Context(t), "s")
	equal(t, schema.CodeOf(err), schema.CodeUnknownSession)
	list, err := f.Client.List(testenv.Context(t), schema.ListQuery{})
	check(t, err)
	equal(t, len(list.Sessions), 1)

	deleted := s.Await(schema.EventSessionDeleted)
	equal(t, s.Turn("ls; echo ${X:-unset}"), "unset\n")
	created := s.History()[0]
	equal(t, fmt.Sprint(created.Type, created.Seq, created.Settings.Title), fmt.Sprint(schema.EventSessionCreated, deleted.Seq+1, ""))
	s.Do(deletion, schema.OutcomeDuplicate)
	equal(t, s.Info().Status, schema.StatusIdle)
	neighbour.Do(&schema.Stop{}, schema.OutcomeApplied)
	equal(t, neighbour.Turn("cat other"), "kept\n")
}

func TestCommandsRightBehindADeleteGoToTheNewSession(t *testing.T) {
	f := newFleet(t)
	s := f.Session("s", "shell")
	s.Say("echo old > file")
	s.Send(&schema.Delete{})
	sent := s.Say("ls; echo new")
	f.StartWorker(worker.Options{})
	equal(t, s.Ending(sent, completed).Text, "new\n")
}

func TestACopyOnAnotherWorkerGoesWithTheSession(t *testing.T) {
	f := newFleet(t)
	first := f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	s.Turn("touch private")
	first.Drain()
	testenv.Receive(t, first.Done)
	f.StartWorker(worker.Options{})
	s.Do(&schema.Delete{}, schema.OutcomeApplied)
	awaitGone(t, f.StartWorker(worker.Options{DataDir: first.Options.DataDir}), "private")
}

func TestADeleteThatACrashCutShortIsFinishedByTheNextOwner(t *testing.T) {
	f := newFleet(t)
	first := f.StartWorker(worker.Options{})
	s := f.Session("s", "shell")
	s.Turn("echo secret | tee file")
	testenv.Eventually(t, func() error {
		list, err := f.Client.List(testenv.Context(t), schema.ListQuery{Status: schema.StatusIdle})
		if len(list.Sessions) == 0 {
			return errors.Join(err, errors.New("the row is behind"))
		}
		return nil
	})
	// With the row refused, the tombstone is logged but not published or carried out.
	ctx, js := testenv.Context(t), jetStream(t, f)
	config := stream(t, f, "KV_DROVER_SESSIONS").CachedInfo().Config
	away := config
	away.Subjects = []string{"elsewhere"}
	_, err := js.UpdateStream(ctx, away)
	check(t, err)
	s.Do(&schema.Delete{}, schema.OutcomeApplied)
	first.Kill()
	_, err = js.UpdateStream(ctx, config)
	check(t, err)
	equal(t, len(subjects(t, f, "OBJ_DROVER_BLOBS", layers)), 1)

	f.StartWorker(worker.Options{})
	awaitErased(t, f, "s")
}

func TestAParkedSessionIsDeletedWhenItsTTLRunsOut(t *testing.T) {
	f := newFleet(t)
	f.StartWorker(worker.Options{ParkAfter: time.Millisecond})
	s := f.Session("s", "shell")
	s.Send(&schema.Message{Text: "echo secret | tee file", Settings: schema.Settings{TTL: 1.5}})
	equal(t, s.Await(schema.EventSessionDeleted).Reason, schema.ReasonExpired)
	awaitErased(t, f, "s")
}

func TestFullStorageRefusesWorkUntilADeleteMakesRoom(t *testing.T) {
	f := smallFleet(t)
	f.StartWorker(worker.Options{})
	hog, s := f.Session("hog", "shell"), f.Session("s", "shell")
	hog.Turn("true")
	s.Turn("true")
	_, err := f.Client.Upload(testenv.Context(t), "hog", make([]byte, 18_200_000))
	check(t, err)
	awaitOutcome := func(want string) {
		testenv.Eventually(t, func() error {
			if got := testenv.Outline([]schema.Event{s.Result(s.Say("true"))}); got != "command.result message "+want {
				return errors.New(got)
			}
			return nil
		})
	}
	awaitOutcome("rejected storage_full")
	hog.Do(&schema.Stop{}, schema.OutcomeApplied)
	hog.Do(&schema.Delete{}, schema.OutcomeApplied)
	awaitOutcome("accepted")
}

func TestTheLastOfTheLogIsKeptForDeletions(t *testing.T) {
	f := newFleet(t)
	first := f.StartWorker(worker.Options{})
	hog, ctx := f.Session("hog", "puppet"), testenv.Context(t)
	hog.Send(&schema.Create{})
	for range 20 {
		hog.Do(&schema.Update{Title: new(strings.Repeat(rand.Text(), 30))}, schema.OutcomeApplied)
	}
	hog.Do(&schema.Update{}, schema.OutcomeNoop)
	first.Drain()
	testenv.Receive(t, first.Done)
	_, err := jetStream(t, f).Publish(ctx, "drover.log.ballast", make([]byte, 500_000))
	check(t, err)
	info := stream(t, f, "DROVER_LOG").CachedInfo()
	info.Config.MaxBytes = int64(info.State.Bytes) * 100 / 97
	_, err = jetStream(t, f).UpdateStream(ctx, info.Config)
	check(t, err)

	var refused []bus.Sent
	for i := range 20 {
		refused = append(refused, f.Session(fmt.Sprint("s", i), "puppet").Send(&schema.Create{}))
	}
	f.StartWorker(worker.Options{})
	hog.Do(&schema.Delete{}, schema.OutcomeApplied)
	for _, sent := range refused {
		equal(t, hog.Result(sent).Error.Code, schema.CodeStorageFull)
	}
}
