// Package deploy makes a deployment's secrets. The files that use them lie beside it.
package deploy

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nkeys"
)

// roles are those of ops/nats-server.conf.
var roles = []string{"worker", "client", "typist", "reader"}

// WriteSecrets makes those of a deployment's secrets that dir lacks, in a folder for
// each party, and returns the files that it wrote. hosts are the brokers' names and
// addresses besides loopback. Only the list of public keys is ever replaced.
func WriteSecrets(dir string, hosts []string) (written []string, err error) {
	if dir == "" {
		return nil, errors.New("the folder's name is empty")
	}
	s := &secrets{dir: dir}
	for _, host := range hosts {
		if err := validateHost(host); err != nil {
			return nil, fmt.Errorf("the host %q %w", host, err)
		}
	}
	if err = s.writeCertificates(hosts); err == nil {
		err = s.writeKeys()
	}
	if err == nil {
		_, err = s.keep("gateway/tokens", func() ([]byte, error) { return []byte(rand.Text() + "\n"), nil })
	}
	return s.written, err
}

type secrets struct {
	dir     string
	written []string
}

func (s *secrets) path(name string) string { return filepath.Join(s.dir, name) }

func (s *secrets) writeKeys() error {
	var public []byte
	for _, role := range roles {
		name := role + "/key.nk"
		seed, err := s.keep(name, newSeed)
		if err != nil {
			return err
		}
		pair, err := nkeys.ParseDecoratedUserNKey(seed)
		if err != nil {
			return fmt.Errorf("%s is not a user's nkey: %w", s.path(name), err)
		}
		key, _ := pair.PublicKey() // a parsed seed has one
		public = fmt.Appendf(public, "NATS_%s=%s\n", strings.ToUpper(role), key)
	}
	const name = "broker/keys.env"
	if old, _ := os.ReadFile(s.path(name)); bytes.Equal(old, public) {
		return nil
	}
	return s.write(name, public, os.Rename)
}

func newSeed() ([]byte, error) {
	pair, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	return pair.Seed()
}

// keep returns what a file holds, after making it if there is none.
func (s *secrets) keep(name string, content func() ([]byte, error)) ([]byte, error) {
	data, err := os.ReadFile(s.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = content(); err != nil {
		return nil, err
	}
	if err = s.write(name, data, os.Link); errors.Is(err, fs.ErrExist) {
		return os.ReadFile(s.path(name))
	}
	return data, err
}

// write shows a file whole or not at all, so that no crash leaves half a key to be kept.
func (s *secrets) write(name string, data []byte, place func(from, to string) error) error {
	path := s.path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = place(draft.Name(), path)
	}
	if err == nil {
		s.written = append(s.written, path)
	}
	return err
}
