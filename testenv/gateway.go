package testenv

import (
	"net/http"
	"os/exec"
	"syscall"
	"testing"

	"github.com/drover/drover/bus"
)

// GatewayToken is the token of every GatewayProcess.
const GatewayToken = "a-made-up-gateway-token"

// GatewayProcess is a real `drover gateway`, which can be ended and started again.
type GatewayProcess struct {
	URL string

	t       testing.TB
	args    []string
	command *exec.Cmd
}

// StartGatewayProcess runs a gateway until the test ends.
func StartGatewayProcess(t testing.TB, fleet bus.Options) *GatewayProcess {
	t.Helper()
	return StartGatewayProcessOf(t, Binary(t), fleet)
}

// StartGatewayProcessOf is StartGatewayProcess with another binary.
func StartGatewayProcessOf(t testing.TB, binary string, fleet bus.Options) *GatewayProcess {
	t.Helper()
	address := FreeAddress(t)
	g := &GatewayProcess{URL: "http://" + address, t: t, args: []string{binary, "gateway", "--nats", fleet.URL, "--listen", address}}
	g.Start()
	t.Cleanup(func() { g.End(syscall.SIGKILL) })
	return g
}

// Start runs a gateway that has ended again, and waits until it is ready.
func (g *GatewayProcess) Start() {
	g.t.Helper()
	g.command = exec.Command(g.args[0], g.args[1:]...)
	g.command.Env, g.command.Stderr = []string{"DROVER_TOKEN=" + GatewayToken}, g.t.Output()
	must(g.t, g, g.command.Start())
	once := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	Eventually(g.t, func() error {
		response, err := once.Get(g.URL + "/readyz")
		if err == nil {
			response.Body.Close()
		}
		return err
	})
}

// PID is that of the process that was last started.
func (g *GatewayProcess) PID() int { return g.command.Process.Pid }

// End signals the gateway and returns its exit status.
func (g *GatewayProcess) End(signal syscall.Signal) int {
	_ = g.command.Process.Signal(signal) // it may have exited
	_ = g.command.Wait()                 // the status tells
	return g.command.ProcessState.ExitCode()
}
