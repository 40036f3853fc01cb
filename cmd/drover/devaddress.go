package main

import (
	"errors"
	"io"
	"os"
	"strings"
)

// devAddressFile holds the URL, token included, of the user's drover dev. It
// counts only while that process has it locked.
const devAddressFile = "dev.url"

// devAddress is the file as drover dev holds it.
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

func (a devAddress) publish(url string) error {
	_, err := a.file.WriteString(url + "\n")
	return err
}

func (a devAddress) withdraw() {
	os.Remove(a.file.Name())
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
