package main

import (
	"flag"
	"os"
	"regexp"
	"testing"

	"github.com/drover/drover/testenv/conformance"
)

//go:generate go test -run TestTheTableOfAgentsIsCurrent -update

var update = flag.Bool("update", false, "write the table in docs/agents.md")

func TestTheTableOfAgentsIsCurrent(t *testing.T) {
	const path = "../../docs/agents.md"
	page, err := os.ReadFile(path)
	table := regexp.MustCompile(`(?m)^\| Harness .*\n(\|.*\n)*`)
	if err != nil || !table.Match(page) {
		t.Fatalf("%s has no table: %v", path, err)
	}
	want := table.ReplaceAllLiteralString(string(page), conformance.Table(drivers))
	if *update {
		err = os.WriteFile(path, []byte(want), 0o644)
	}
	if err != nil || !*update && string(page) != want {
		t.Fatalf("%s is out of date (%v): run go generate ./cmd/drover", path, err)
	}
}
