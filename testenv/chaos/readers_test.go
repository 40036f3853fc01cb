package chaos

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
)

var readersFlag = flag.Int("readers", 100, "how many read server-sent events from one gateway")

// sseReader does as a browser does: after any break it asks again with the last id.
type sseReader struct {
	session string
	seen    atomic.Uint64
}

func (s *sseReader) read(ctx context.Context, client *http.Client, url string, connected func()) error {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url+"/v1/sessions/"+s.session+"/events", nil)
		request.Header.Set("Authorization", "Bearer "+testenv.GatewayToken)
		request.Header.Set("Last-Event-ID", fmt.Sprint(s.seen.Load()))
		if response, err := client.Do(request); err == nil {
			connected()
			if err := s.take(response); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sseReader) take(response *http.Response) error {
	defer response.Body.Close()
	for lines, id := bufio.NewReader(response.Body), ""; ; {
		line, err := lines.ReadString('\n')
		switch next := s.seen.Load() + 1; {
		case err != nil:
			return nil
		case strings.HasPrefix(line, "id: "):
			id = line
		case id == "":
		case id != fmt.Sprintf("id: %d\n", next) || !strings.Contains(line, fmt.Sprintf(`"session":%q,"seq":%d,`, s.session, next)):
			return fmt.Errorf("a reader of %s wants event %d, and gets %s%s", s.session, next, id, line)
		default:
			id = ""
			s.seen.Add(1)
		}
	}
}

func TestEveryReaderGetsEveryEventThroughGatewayRestartsAndALeaderKill(t *testing.T) {
	t.Parallel()
	r := startRig(t, plan{binary: *binaryFlag, workers: 1, args: []string{"--slots", "20"}})
	sessions := min(20, *readersFlag/25)
	gateway := testenv.StartGatewayProcess(t, r.cluster.Bus)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	ctx, stop := context.WithCancel(t.Context())
	var reading, connecting sync.WaitGroup
	defer reading.Wait()
	defer stop()
	readers := make([]sseReader, *readersFlag)
	for i := range readers {
		readers[i].session = fmt.Sprint("s", i%sessions)
		connecting.Add(1)
		reading.Go(func() {
			if err := readers[i].read(ctx, client, gateway.URL, sync.OnceFunc(connecting.Done)); err != nil {
				t.Error(err)
			}
		})
	}
	connecting.Wait()

	// A round is two turns in each session, with the fault in the midst of them.
	round := func(fault func()) {
		var turns sync.WaitGroup
		defer turns.Wait()
		for i := range sessions {
			turns.Go(func() {
				for range 2 {
					ctx := testenv.Context(t)
					sent, err := r.client.Send(ctx, fmt.Sprint("s", i), &schema.Message{Settings: schema.Settings{Agent: "shell"}, Text: "echo a; sleep 0.1; printf %020000d 0"})
					if err == nil {
						_, err = r.client.Ending(ctx, sent)
					}
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		before := readers[0].seen.Load()
		testenv.Eventually(t, func() error {
			if readers[0].seen.Load() < before+3 {
				return fmt.Errorf("the first reader stays at event %d", before)
			}
			return nil
		})
		fault()
	}
	round(func() {
		if status := gateway.End(syscall.SIGTERM); status != 0 {
			t.Errorf("the gateway exits with %d", status)
		}
		gateway.Start()
	})
	round(func() {
		gateway.End(syscall.SIGKILL)
		gateway.Start()
	})
	var leader int
	testenv.Eventually(t, func() (err error) {
		leader, err = r.cluster.Leader(ctx, "DROVER_LOG")
		return err
	})
	round(r.cluster.Servers[leader].Kill)

	last := map[string]uint64{}
	for i := range sessions {
		testenv.Eventually(t, func() error { // the worker may be changing its server
			info, err := r.client.Info(ctx, fmt.Sprint("s", i))
			last[info.Session] = info.LastSeq
			return err
		})
	}
	var delivered uint64
	for i := range readers {
		testenv.Eventually(t, func() error {
			if seen, want := readers[i].seen.Load(), last[readers[i].session]; seen < want {
				return fmt.Errorf("a reader of %s has %d of %d events", readers[i].session, seen, want)
			}
			return nil
		})
		delivered += readers[i].seen.Load()
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", gateway.PID()))
	t.Logf("%d readers of %d sessions got %d events; the gateway's %s", len(readers), sessions, delivered, regexp.MustCompile(`VmHWM:.*`).Find(status))
}
