package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/drover/drover/testenv/programs"
)

var givenOut sync.Map

// FreeAddress returns a loopback address that a process can listen on, and again
// after a restart: its port lies below those that outgoing connections take.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 10000+rand.N(22000))
		if _, taken := givenOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}

// Server is a real nats-server process on loopback.
type Server struct {
	Address string
	URL     string
	// Dir holds its store and its log.
	Dir string

	t       testing.TB
	args    []string
	env     []string
	process *exec.Cmd
}

// StartServer runs a stock `nats-server -js`, with any further arguments, until
// the test ends.
func StartServer(t testing.TB, args ...string) *Server {
	t.Helper()
	return startServer(t, t.TempDir(), args...)
}

func startServer(t testing.TB, dir string, args ...string) *Server {
	t.Helper()
	s := newServer(t, dir, append([]string{"-js", "-sd", dir}, args...)...)
	s.Start()
	return s
}

func newServer(t testing.TB, dir string, args ...string) *Server {
	t.Helper()
	s := &Server{Address: FreeAddress(t), Dir: dir, t: t}
	host, port, _ := net.SplitHostPort(s.Address)
	s.URL = "nats://" + s.Address
	s.args = append([]string{programs.NATSServer(t), "-a", host, "-p", port, "-l", filepath.Join(s.Dir, "log")}, args...)
	t.Cleanup(s.Kill)
	return s
}

// Start runs a killed server again on its store, and waits until it takes connections.
func (s *Server) Start() {
	s.t.Helper()
	s.process = exec.Command(s.args[0], s.args[1:]...)
	s.process.Stderr, s.process.Env = os.Stderr, append(os.Environ(), s.env...)
	if err := s.process.Start(); err != nil {
		s.t.Fatal(err)
	}
	Eventually(s.t, func() error {
		conn, err := net.Dial("tcp", s.Address)
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1)) // it greets before it asks for TLS or credentials
		return err
	})
}

// Replace kills the server, and runs another program at its address with an empty store.
func (s *Server) Replace(program string) {
	s.t.Helper()
	s.Kill()
	if err := os.RemoveAll(filepath.Join(s.Dir, "jetstream")); err != nil {
		s.t.Fatal(err)
	}
	s.args[0] = program
	s.Start()
}

// PID is that of the running process.
func (s *Server) PID() int { return s.process.Process.Pid }

// Kill is kill -9. It does nothing to a server that is not running.
func (s *Server) Kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill() // it may have exited
		_ = s.process.Wait()         // the signal is no error here
	}
	s.process = nil
}
