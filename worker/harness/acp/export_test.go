package acp

import (
	"testing"

	"github.com/drover/drover/worker/harness"
)

var (
	Same      = same[string]
	Holds     = holds
	WriteFile = writeFile
)

func WithTools(t *testing.T, driver harness.Driver) harness.Driver { return withTools{driver, t} }
