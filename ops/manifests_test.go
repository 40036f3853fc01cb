package ops_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/drover/drover/ops/deploy"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
)

// checkDrainFits allows for the time in which a worker stores the turns that it has cut.
func checkDrainFits(t *testing.T, line []string, grace string) {
	t.Helper()
	_, timeout, _ := strings.Cut(strings.Join(line, " ")+" ", "--drain-timeout=")
	timeout, _, _ = strings.Cut(timeout, " ")
	drain, err := time.ParseDuration(timeout)
	check(t, err)
	if allowed, err := time.ParseDuration(grace); err != nil || allowed <= drain+2*time.Minute {
		t.Errorf("a drain of %s gets %q", drain, grace)
	}
}

// checkAccepted has drover parse its flags and variables, which finds the files that
// they name, or has nats-server test its configuration.
func checkAccepted(t *testing.T, line, env []string) {
	t.Helper()
	if filepath.Base(line[0]) == "drover" {
		line = slices.Concat([]string{testenv.Binary(t)}, line[1:], []string{"--help"})
		for _, variable := range env {
			if name, value, _ := strings.Cut(variable, "="); name != "HOME" {
				line = append(line, "--"+strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, "DROVER_"), "_", "-"))+"="+value)
			}
		}
	} else {
		line = []string{"/bin/sh", "-c", strings.TrimPrefix(strings.Join(line, " "), "sh -c ") + " -t"}
	}
	command := exec.Command(line[0], line[1:]...)
	command.Env = append([]string{"PATH=" + filepath.Dir(programs.NATSServer(t))}, env...)
	if said, err := command.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", line, err, said)
	}
}

func TestTheUnitsAreSound(t *testing.T) {
	t.Parallel()
	root := imageOf(t, "broker").unpack(t)
	_, err := deploy.WriteSecrets(root+"/etc/drover/secrets", nil)
	check(t, err)
	check(t, os.MkdirAll(root+"/usr/local/bin", 0o700))
	check(t, os.Symlink(testenv.Binary(t), root+"/usr/local/bin/drover"))
	check(t, os.Symlink(programs.NATSServer(t), root+"/usr/local/bin/nats-server"))

	verify := exec.Command(programs.Need(t, "systemd-analyze"), "verify", "--recursive-errors=no")
	for _, name := range []string{"broker", "worker", "gateway"} {
		name, credentials := "drover-"+name+".service", t.TempDir()
		unit := strings.NewReplacer("%d", credentials, "%S", t.TempDir()).Replace(within(root, read(t, "deploy/"+name)))
		var line, env []string
		var grace string
		for setting := range strings.SplitSeq(unit, "\n") {
			switch key, value, _ := strings.Cut(setting, "="); {
			case key == "ExecStart":
				line = strings.Fields(value)
			case key == "Environment":
				env = append(env, strings.Fields(value)...)
			case key == "EnvironmentFile" && value[0] != '-':
				env = append(env, strings.Fields(read(t, value))...)
			case key == "LoadCredential":
				id, path, _ := strings.Cut(value, ":")
				check(t, os.Symlink(root+path, filepath.Join(credentials, id)))
			case key == "TimeoutStopSec":
				grace = value
			}
		}
		if checkAccepted(t, line, env); line[1] == "worker" {
			checkDrainFits(t, line, grace)
		}
		verify.Args = append(verify.Args, filepath.Join(root, name))
		check(t, os.WriteFile(filepath.Join(root, name), []byte(unit), 0o644))
	}
	if said, err := verify.CombinedOutput(); err != nil || strings.Contains(string(said), "drover-") {
		t.Errorf("systemd-analyze: %v\n%s", err, said)
	}
}

type pod struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []struct {
		Image  string
		Args   []string
		Env    []struct{ Name, Value string }
		Mounts []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	Volumes []struct {
		Name   string
		Secret struct {
			Name string `yaml:"secretName"`
		}
	}
}

func TestTheManifestsContainersHaveWhatTheyName(t *testing.T) {
	t.Parallel()
	secrets := t.TempDir()
	_, err := deploy.WriteSecrets(secrets, []string{"*.drover-broker"})
	check(t, err)
	manifest, pods := read(t, "deploy/kubernetes.yaml"), 0
	for _, address := range hostAndPort.FindAllStringSubmatch(manifest, -1) {
		if !isOwn(address[1]) {
			checkCertified(t, secrets, address[1])
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var object struct {
			Spec struct{ Template struct{ Spec pod } }
		}
		if err = decoder.Decode(&object); errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		spec := object.Spec.Template.Spec
		for _, c := range spec.Containers {
			pods++
			built := imageOf(t, filepath.Base(c.Image))
			root, line := built.unpack(t), built.commandLine(c.Args)
			for _, mount := range c.Mounts {
				for _, volume := range spec.Volumes {
					if party, secret := strings.CutPrefix(volume.Secret.Name, "drover-"); secret && volume.Name == mount.Name {
						check(t, os.CopyFS(root+mount.Path, os.DirFS(filepath.Join(secrets, party))))
					}
				}
			}
			var env []string
			for _, variable := range c.Env {
				env = append(env, variable.Name+"="+within(root, cmp.Or(variable.Value, "drover-broker-0")))
			}
			for i := range line {
				line[i] = within(root, line[i])
			}
			if checkAccepted(t, line, env); line[1] == "worker" {
				checkDrainFits(t, line, fmt.Sprint(spec.Grace, "s"))
			}
		}
	}
	if pods != 3 {
		t.Errorf("the manifest has %d kinds of pod", pods)
	}
}
