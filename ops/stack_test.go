package ops_test

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
)

// service is what `docker-compose config` says of one.
type service struct {
	Build           struct{ Target string }
	Command         []string
	Environment     map[string]string
	Healthcheck     struct{ Test []string }
	Scale           int
	StopGracePeriod string `json:"stop_grace_period"`
	Ports           []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct {
		Source, Target string
		ReadOnly       bool `json:"read_only"`
	}
}

func composeServices(t *testing.T) map[string]service {
	t.Helper()
	command := exec.Command(programs.Compose(t), "--file", "../docker-compose.yml", "--env-file", os.DevNull, "config", "--format", "json")
	command.Env, command.Stderr = []string{"HOME=" + t.TempDir()}, os.Stderr
	config, err := command.Output()
	check(t, err)
	var project struct{ Services map[string]service }
	check(t, json.Unmarshal(config, &project))
	return project.Services
}

// image is what a stage of the Dockerfile says of itself.
type image struct {
	entrypoint, command []string
	// files are the repository's, by their paths in the image.
	files map[string]string
}

func imageOf(t *testing.T, stage string) image {
	t.Helper()
	_, text, found := strings.Cut(read(t, "../Dockerfile"), " AS "+stage+"\n")
	if !found {
		t.Fatalf("the Dockerfile has no stage %q", stage)
	}
	text, _, _ = strings.Cut(text, "\nFROM ")
	built := image{files: map[string]string{}}
	for line := range strings.Lines(text) {
		switch verb, rest, _ := strings.Cut(line, " "); {
		case verb == "ENTRYPOINT":
			check(t, json.Unmarshal([]byte(rest), &built.entrypoint))
		case verb == "CMD":
			check(t, json.Unmarshal([]byte(rest), &built.command))
		case verb == "COPY" && !strings.HasPrefix(rest, "--from"):
			paths := strings.Fields(rest)
			built.files[paths[1]] = filepath.Join("..", paths[0])
		}
	}
	return built
}

func (i image) commandLine(args []string) []string {
	if args == nil {
		args = i.command
	}
	return slices.Concat(i.entrypoint, args)
}

// unpack puts the image's files in a new folder, which stands for its root.
func (i image) unpack(t *testing.T) (root string) {
	root = t.TempDir()
	for path, source := range i.files {
		check(t, os.MkdirAll(filepath.Dir(root+path), 0o700))
		check(t, os.WriteFile(root+path, []byte(read(t, source)), 0o600))
	}
	return root
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// stack runs the compose file's services as plain processes. Each has a folder for its
// root, with links to its volumes, and a free loopback port for each of its own.
type stack struct {
	t          *testing.T
	services   map[string]service
	containers map[string][]*container
	volumes    string
	programs   string
	// addresses are the real ones, by service and port.
	addresses map[string]string
}

var brokers = []string{"broker1", "broker2", "broker3"}

// newStack has run the service that makes the secrets, and no other.
func newStack(t *testing.T) *stack {
	t.Helper()
	programs.Bubblewrap(t)
	s := &stack{
		t: t, services: composeServices(t), containers: map[string][]*container{},
		volumes: t.TempDir(), programs: t.TempDir(), addresses: map[string]string{},
	}
	for _, program := range []string{testenv.Binary(t), programs.NATSServer(t), programs.NATS(t)} {
		check(t, os.Symlink(program, filepath.Join(s.programs, filepath.Base(program))))
	}
	for name, service := range s.services {
		for replica := range max(1, service.Scale) {
			s.containers[name] = append(s.containers[name], s.create(name, replica))
		}
	}
	s.makeSecrets()
	return s
}

func (s *stack) makeSecrets() {
	s.t.Helper()
	s.start("secrets")
	s.containers["secrets"][0].awaitExit()
}

// secret is a file's path in the folder that drover secrets has filled.
func (s *stack) secret(name string) string {
	return s.containers["secrets"][0].root + "/secrets/" + name
}

func (s *stack) each(names []string, act func(*container)) {
	s.t.Helper()
	for _, name := range names {
		for _, c := range s.containers[name] {
			act(c)
		}
	}
}

func (s *stack) start(names ...string) { s.each(names, (*container).start) }

func (s *stack) stop(names ...string) {
	s.t.Helper()
	s.each(names, (*container).terminate)
	s.each(names, (*container).awaitExit)
}

// up starts services and waits for their health checks.
func (s *stack) up(names ...string) {
	s.t.Helper()
	s.start(names...)
	s.each(names, (*container).awaitHealth)
}

func (s *stack) address(host, port string) string {
	key := host + ":" + port
	if s.addresses[key] == "" {
		s.addresses[key] = testenv.FreeAddress(s.t)
	}
	return s.addresses[key]
}

func (s *stack) urls(hosts ...string) string {
	var urls []string
	for _, host := range hosts {
		urls = append(urls, "tls://"+s.address(host, "4222"))
	}
	return strings.Join(urls, ",")
}

// as says how to reach some brokers in a role.
func (s *stack) as(role testenv.Role, hosts ...string) bus.Options {
	s.t.Helper()
	folder := strings.ToLower(string(role))
	credentials, err := bus.Credentials(s.secret(folder + "/key.nk"))
	check(s.t, err)
	return bus.Options{URL: s.urls(hosts...), NATS: []nats.Option{credentials, nats.RootCAs(s.secret(folder + "/ca.pem"))}}
}

func (s *stack) at(broker string) func(testenv.Role) bus.Options {
	return func(role testenv.Role) bus.Options { return s.as(role, broker) }
}

type container struct {
	stack   *stack
	service service
	// host is the name of its service, and for a later replica its number too.
	host    string
	root    string
	log     *os.File
	process *exec.Cmd
	exited  chan error
}

func (s *stack) create(name string, replica int) *container {
	t := s.t
	c := &container{stack: s, service: s.services[name], host: name}
	if replica > 0 {
		c.host += fmt.Sprint("-", replica+1)
	}
	c.root = imageOf(t, c.service.Build.Target).unpack(t)
	for _, volume := range c.service.Volumes {
		source := filepath.Join(s.volumes, cmp.Or(volume.Source, "of-"+c.host))
		check(t, os.MkdirAll(source, 0o700))
		check(t, os.MkdirAll(filepath.Dir(c.root+volume.Target), 0o700))
		check(t, os.Symlink(source, c.root+volume.Target))
	}
	var err error
	c.log, err = os.Create(filepath.Join(t.ArtifactDir(), c.host+".log"))
	check(t, err)
	t.Cleanup(func() {
		c.kill()
		testenv.AwaitProcesses(t, filepath.Join(s.volumes, "of-"+c.host)+"/", 0)
		if c.log.Close(); t.Failed() {
			log := routine.ReplaceAllString(read(t, c.log.Name()), "")
			t.Logf("the end of the log of %s:\n%s", c.host, log[max(0, len(log)-2000):])
		}
	})
	return c
}

var (
	absolutePath = regexp.MustCompile(`(^|[ =])/`)
	routine      = regexp.MustCompile(`(?m)^(.*\[INF\]|wrote ).*\n`)
	hostAndPort  = regexp.MustCompile(`([\w.-]+):(\d{4})\b`)
)

func within(root, text string) string { return absolutePath.ReplaceAllString(text, "${1}"+root+"/") }

func isOwn(host string) bool { return host == "0.0.0.0" || host == "127.0.0.1" }

func checkCertified(t *testing.T, secrets, host string) {
	t.Helper()
	file := filepath.Join(secrets, "broker/tls.pem")
	certificate, err := tls.LoadX509KeyPair(file, file)
	check(t, err)
	check(t, certificate.Leaf.VerifyHostname(host))
}

// translate maps the paths and addresses in a text to the real ones.
func (c *container) translate(text string) string {
	return within(c.root, hostAndPort.ReplaceAllStringFunc(text, func(address string) string {
		host, port, _ := strings.Cut(address, ":")
		if isOwn(host) {
			return c.stack.address(c.host, port)
		}
		// The process will dial loopback, and so not check the name itself.
		checkCertified(c.stack.t, c.stack.secret(""), host)
		return c.stack.address(host, port)
	}))
}

func (c *container) command(line ...string) *exec.Cmd {
	command := exec.Command("/usr/bin/env", line...)
	command.Dir = c.root
	command.Env = []string{"PATH=" + c.stack.programs + ":/usr/bin:/bin", "HOME=" + c.root, "DROVER_NETWORK=none"}
	for name, value := range c.service.Environment {
		command.Env = append(command.Env, name+"="+c.translate(value))
	}
	return command
}

// exec is `docker compose exec`.
func (c *container) exec(line ...string) string {
	c.stack.t.Helper()
	said, err := c.command(line...).CombinedOutput()
	if err != nil {
		c.stack.t.Fatalf("%s: %v\n%s", line, err, said)
	}
	return string(said)
}

func (c *container) start() {
	line := imageOf(c.stack.t, c.service.Build.Target).commandLine(c.service.Command)
	for i := range line {
		line[i] = c.translate(line[i])
	}
	process, exited := c.command(line...), make(chan error, 1)
	process.Stdout, process.Stderr = c.log, c.log
	check(c.stack.t, process.Start())
	go func() { exited <- process.Wait() }()
	c.process, c.exited = process, exited
}

func (c *container) awaitExit() {
	c.stack.t.Helper()
	err := testenv.Receive(c.stack.t, c.exited)
	if c.process = nil; err != nil {
		c.stack.t.Fatalf("%s: %v", c.host, err)
	}
}

func (c *container) terminate() { check(c.stack.t, c.process.Process.Signal(syscall.SIGTERM)) }

func (c *container) kill() {
	if c.process != nil {
		_ = c.process.Process.Kill() // it may have exited
		<-c.exited
		c.process = nil
	}
}

// wipe empties the data volume of a container that is not running.
func (c *container) wipe() {
	data, err := os.Readlink(c.root + "/data")
	check(c.stack.t, err)
	check(c.stack.t, os.RemoveAll(data))
	check(c.stack.t, os.Mkdir(data, 0o700))
}

func (c *container) health() error {
	test := c.service.Healthcheck.Test
	_, err := c.request("GET", test[len(test)-1], "", "")
	return err
}

func (c *container) awaitHealth() { testenv.Eventually(c.stack.t, c.health) }

var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Minute}

func (c *container) request(method, url, token, body string) (string, error) {
	return request(method, c.translate(url), token, body)
}

// request returns the body of an answer, which must be 200.
func request(method, url, token, body string) (string, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, answer)
	}
	return string(answer), err
}
