package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// These files in the state folder say how to reach the user's drover dev. They count
// only while that process has the first one locked.
const (
	// devAddressFile holds the broker's URL, token included.
	devAddressFile = "dev.url"
	devGatewayFile = "dev.gateway"
	devTokenFile   = "dev.token"
)

// devAddress is the files as drover dev holds them.
type devAddress struct{ file *os.File }

func claimDevAddress() (devAddress, error) {
	path, err := statePath(devAddressFile)
	if err != nil {
		return devAddress{}, err
	}
	file, err := lockFile(path)
	if errors.Is(err, errLocked) {
		return devAddress{}, exitf(exitRejected, "another drover dev is running for this user; a second one needs its own XDG_STATE_HOME")
	} else if err != nil {
		return devAddress{}, err
	}
	return devAddress{file}, errors.Join(file.Truncate(0), file.Chmod(0o600))
}

func (a devAddress) path(name string) string { return filepath.Join(filepath.Dir(a.file.Name()), name) }

func (a devAddress) write(name, line string) error {
	os.Remove(a.path(name)) // one that was left behind would keep its mode
	return os.WriteFile(a.path(name), []byte(line+"\n"), 0o600)
}

func (a devAddress) publish(brokerURL, gatewayURL string) error {
	if err := a.write(devGatewayFile, gatewayURL); err != nil {
		return err
	}
	_, err := a.file.WriteString(brokerURL + "\n")
	return err
}

func (a devAddress) withdraw() {
	for _, name := range []string{devTokenFile, devGatewayFile, devAddressFile} {
		os.Remove(a.path(name))
	}
	a.file.Close()
}

// runningDev returns the URL of the user's drover dev, or "" if none is up.
func runningDev() string {
	path, err := statePath(devAddressFile)
	if err != nil {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	if !isLocked(file) {
		return ""
	}
	url, _ := io.ReadAll(file)
	return strings.TrimSpace(string(url))
}

// devGateway is runningDev for its gateway.
func devGateway() (url, token string) {
	if runningDev() == "" {
		return "", ""
	}
	firstWord := func(name string) (word string) {
		path, _ := statePath(name) // runningDev has found the folder
		content, _ := os.ReadFile(path)
		_, _ = fmt.Sscan(string(content), &word) // it stays empty
		return word
	}
	return firstWord(devGatewayFile), firstWord(devTokenFile)
}
