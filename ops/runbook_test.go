package ops_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
)

// operator carries out the procedures of docs/operations.md on a stack.
type operator struct {
	*stack
	client *bus.Client
}

func newOperator(t *testing.T) *operator {
	t.Parallel()
	o := &operator{stack: newStack(t)}
	o.up(brokers...)
	o.up("worker")
	var err error
	o.client, err = bus.Connect(o.as(testenv.RoleClient, brokers...))
	check(t, err)
	t.Cleanup(o.client.Close)
	return o
}

func (o *operator) send(session, script string) bus.Sent {
	o.t.Helper()
	sent, err := o.client.Send(testenv.Context(o.t), session, &schema.Message{Settings: schema.Settings{Agent: "shell"}, Text: script})
	check(o.t, err)
	return sent
}

func (o *operator) expect(sent bus.Sent, want string) {
	o.t.Helper()
	ending, err := o.client.Ending(testenv.Context(o.t), sent)
	if check(o.t, err); ending.Type != schema.EventResponseCompleted || ending.Text != want {
		o.t.Fatalf("got %s %q %v, want %q", ending.Type, ending.Text, ending.Error, want)
	}
}

func (o *operator) natsLine(args ...string) []string {
	return append([]string{
		"nats", "--server", o.urls(brokers...), "--nkey", o.secret("worker/key.nk"), "--tlsca", o.secret("worker/ca.pem"),
	}, args...)
}

func (o *operator) nats(args ...string) string {
	o.t.Helper()
	return o.containers["secrets"][0].exec(o.natsLine(args...)...)
}

// restore repeats a stream that fails: its first chunk can reach a server that has not
// yet heard which other takes it.
func (o *operator) restore(backup string) {
	o.t.Helper()
	streams, err := os.ReadDir(backup)
	check(o.t, err)
	host := o.containers["secrets"][0]
	for _, stream := range streams {
		testenv.Eventually(o.t, func() error {
			said, err := host.command(o.natsLine("backup", "restore", "stream", filepath.Join(backup, stream.Name()))...).CombinedOutput()
			if err != nil {
				o.t.Logf("%s", said)
				_ = host.command(o.natsLine("stream", "rm", "--force", stream.Name())...).Run() // there may be none
			}
			return err
		})
	}
}

// awaitReplicas waits until the cluster can afford to lose a broker.
func (o *operator) awaitReplicas() {
	o.t.Helper()
	o.each(brokers, func(c *container) {
		testenv.Eventually(o.t, func() error {
			// Each server has four routes to each other, and is healthy before all are there.
			if routes, err := c.request("GET", "http://127.0.0.1:8222/routez", "", ""); !strings.Contains(routes, `"num_routes": 8`) {
				return errors.Join(errors.New("routes are missing"), err)
			}
			_, err := c.request("GET", "http://127.0.0.1:8222/healthz", "", "")
			return err
		})
	})
}

// hold starts a turn that runs until the function is called.
func (o *operator) hold(session string) (sent bus.Sent, release func()) {
	o.t.Helper()
	sent = o.send(session, "touch held; until test -e go; do sleep 0.05; done; rm held go; echo released")
	var held []string
	testenv.Eventually(o.t, func() error {
		if held, _ = filepath.Glob(o.volumes + "/*/sessions/*/workspace/held"); held == nil {
			return errors.New("the turn has not begun")
		}
		return nil
	})
	return sent, func() { check(o.t, os.WriteFile(filepath.Join(filepath.Dir(held[0]), "go"), nil, 0o600)) }
}

// restartBrokers restarts one at a time, and changes it while it is stopped.
func (o *operator) restartBrokers(change func(*container)) {
	o.t.Helper()
	for _, broker := range brokers {
		o.stop(broker)
		change(o.containers[broker][0])
		o.up(broker)
		o.awaitReplicas()
	}
}

// renew has some secrets made anew.
func (o *operator) renew(names ...string) {
	o.t.Helper()
	for _, name := range names {
		check(o.t, os.Remove(o.secret(name)))
	}
	o.makeSecrets()
}

func (o *operator) checkHistory() {
	o.t.Helper()
	testenv.CheckHistory(o.t, o.as(testenv.RoleWorker, brokers...))
}

func TestARestoreGoesOnFromItsBackup(t *testing.T) {
	o, backup, workers := newOperator(t), filepath.Join(t.TempDir(), "backup"), []string{"worker"}
	// With one worker, the restored log names the very worker that has later files.
	o.stop("worker")
	o.containers["worker"] = o.containers["worker"][:1]
	o.up("worker")
	o.expect(o.send("s", "echo done >>f"), "")

	// The backup gets a message in a session's queue, and one that no worker has read.
	_, release := o.hold("s")
	queued := o.send("s", "echo queued >>f")
	_, err := o.client.Result(testenv.Context(t), queued)
	check(t, err)
	o.each(workers, (*container).terminate)
	testenv.Eventually(t, func() error {
		live, err := o.client.Workers(testenv.Context(t))
		if slices.ContainsFunc(live, func(w schema.Worker) bool { return !w.Draining }) {
			return errors.New("a worker is not draining")
		}
		return err
	})
	release()
	o.each(workers, (*container).awaitExit)
	unread := o.send("other", "echo unread >>f; cat f")
	o.nats("backup", "account", "--force", "--no-consumers", backup)
	o.up("worker")
	o.expect(o.send("s", "echo late >>f"), "")
	o.expect(unread, "unread\n")

	o.stop("worker")
	o.each(brokers, (*container).kill)
	o.each(brokers, (*container).wipe)
	o.up(brokers...)
	o.awaitReplicas()
	o.restore(backup)
	o.nats("consumer", "add", "DROVER_EVT", "billing", "--pull", "--filter", "drover.evt.s.result", "--deliver", "new", "--defaults")
	o.up("worker")
	o.expect(queued, "")
	o.expect(unread, "unread\n")
	o.expect(o.send("s", "cat f"), "done\nqueued\n")
	if next := o.nats("consumer", "next", "DROVER_EVT", "billing", "--raw"); !strings.Contains(next, `"turn":"`+queued.ID+`"`) {
		t.Errorf("the reader goes on with %s", next)
	}
	o.checkHistory()
}

func newSlowOperator(t *testing.T) *operator {
	if !programs.Whole {
		t.Skip("runs in `make conformance`")
	}
	return newOperator(t)
}

func TestRunbookReplacesEachBrokersDiskUnderATurn(t *testing.T) {
	o := newSlowOperator(t)
	o.expect(o.send("s", "echo kept >f"), "")
	held, release := o.hold("s")
	o.restartBrokers((*container).wipe)
	release()
	o.expect(held, "released\n")
	o.stop("worker")
	o.each([]string{"worker"}, (*container).wipe)
	o.up("worker")
	o.expect(o.send("s", "cat f"), "kept\n")
	o.checkHistory()
}

func TestRunbookRotatesAKeyAndACertificateUnderATurn(t *testing.T) {
	o := newSlowOperator(t)
	held, release := o.hold("s")
	old, shipped := o.as(testenv.RoleWorker, brokers...), read(t, "nats-server.conf")
	_, public, _ := strings.Cut(strings.Fields(read(t, o.secret("broker/keys.env")))[0], "=")
	configure := func(text string) func(*container) {
		return func(c *container) { check(t, os.WriteFile(c.root+"/etc/nats/nats-server.conf", []byte(text), 0o600)) }
	}

	o.renew("worker/key.nk", "broker/tls.pem")
	o.restartBrokers(configure(strings.Replace(shipped, "{nkey: $NATS_WORKER}", "{nkey: $NATS_WORKER}, {nkey: "+public+"}", 1)))
	release()
	o.expect(held, "released\n")
	for _, worker := range o.containers["worker"] {
		worker.terminate()
		worker.awaitExit()
		o.expect(o.send("s", "echo on"), "on\n")
		worker.start()
		worker.awaitHealth()
	}
	o.restartBrokers(configure(shipped))
	o.expect(o.send("s", "echo after"), "after\n")
	if _, err := old.Dial(); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("the old key gets %v", err)
	}
	o.checkHistory()
}

func TestRunbookReplacesEverySecretAtOnce(t *testing.T) {
	o := newSlowOperator(t)
	o.up("gateway")
	o.turn("echo kept >f")
	o.stop("gateway", "worker")
	o.stop(brokers...)
	all, _ := fs.Glob(os.DirFS(o.secret("")), "*/*")
	o.renew(all...)
	o.up(brokers...)
	o.up("worker", "gateway")
	if got := o.turn("cat f"); got != "kept\n" {
		t.Errorf("the file holds %q", got)
	}
	o.checkHistory()
}

func TestRunbookWithdrawsAKeyFromProcessesThatRun(t *testing.T) {
	o := newSlowOperator(t)
	o.up("gateway")
	o.turn("echo kept >f")
	o.renew("worker/key.nk", "typist/key.nk")
	o.restartBrokers(func(*container) {})
	// They end, so that their supervisor starts them with the new keys.
	o.each([]string{"worker", "gateway"}, func(c *container) {
		err := testenv.Receive(t, c.exited)
		c.process = nil
		if log := read(t, c.log.Name()); err == nil || !strings.Contains(strings.ToLower(log), "no longer accepts this connection: nats: authorization violation") {
			t.Errorf("%s ended with %v", c.host, err)
		}
	})
	o.up("worker", "gateway")
	if got := o.turn("cat f"); got != "kept\n" {
		t.Errorf("the file holds %q", got)
	}
}
