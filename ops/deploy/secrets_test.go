package deploy_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/ops/deploy"
)

// write returns the folder's files afterwards, which must all be private.
func write(t *testing.T, dir string, hosts ...string) map[string]string {
	t.Helper()
	if _, err := deploy.WriteSecrets(dir, hosts); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	names, _ := fs.Glob(os.DirFS(dir), "*/*")
	for _, name := range names {
		data, _ := os.ReadFile(filepath.Join(dir, name))
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is %v: %v", name, info, err)
		}
		files[name] = string(data)
	}
	return files
}

func TestOnlyWhatIsMissingIsMade(t *testing.T) {
	dir := t.TempDir()
	before := write(t, dir, "broker.example", "10.0.0.1", "*.brokers.example")
	for removed, want := range map[string][]string{
		"worker/key.nk":   {"broker/keys.env", "worker/key.nk"},
		"broker/tls.pem":  {"broker/tls.pem"},
		"gateway/tokens":  {"gateway/tokens"},
		"client/ca.pem":   nil,
		"broker/keys.env": nil,
	} {
		if err := os.Remove(filepath.Join(dir, removed)); err != nil {
			t.Fatal(err)
		}
		after := write(t, dir, "broker.example")
		changed := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { return before[name] == after[name] })
		if !slices.Equal(changed, want) || len(after) != len(before) {
			t.Errorf("without %s, %v changed", removed, changed)
		}
		before = after
	}
}

func TestNoTwoDeploymentsOrPartiesShareASecret(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		for name, content := range write(t, t.TempDir()) {
			if filepath.Base(name) == "ca.pem" {
				if strings.Contains(content, "PRIVATE") {
					t.Errorf("%s has a key", name)
				}
			} else if seen[content] {
				t.Errorf("%s is a repeat", name)
			}
			seen[content] = true
		}
	}
}

func TestRunsAtTheSameTimeAgree(t *testing.T) {
	dir := t.TempDir()
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			if _, err := deploy.WriteSecrets(dir, nil); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	if written, err := deploy.WriteSecrets(dir, nil); written != nil || err != nil {
		t.Errorf("a later run wrote %v: %v", written, err)
	}
}

func TestWhatDoesNotFitIsNamedAndKept(t *testing.T) {
	other := write(t, t.TempDir())
	for _, test := range []struct{ file, content, host, want string }{
		{"gateway/tokens", "", "tls://broker:4222", "no scheme or port"},
		{"gateway/tokens", "", "new.example", "tls.pem is not for new.example"},
		{"worker/key.nk", "junk", "localhost", "key.nk is not a user's nkey"},
		{"broker/tls.pem", "", "localhost", "tls.pem is not a certificate"},
		{"client/ca.pem", other["client/ca.pem"], "localhost", "client/ca.pem does not vouch"},
	} {
		dir := t.TempDir()
		write(t, dir)
		path := filepath.Join(dir, test.file)
		if err := os.WriteFile(path, []byte(test.content), 0o600); err != nil {
			t.Fatal(err)
		}
		written, err := deploy.WriteSecrets(dir, []string{test.host})
		if err == nil || !strings.Contains(err.Error(), test.want) || written != nil {
			t.Errorf("wrote %v: %v; want %s", written, err, test.want)
		}
	}
}
