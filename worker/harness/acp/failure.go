package acp

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

const (
	codeAuthRequired = -32000
	maxFailureText   = 2 << 10
)

// ACP has no codes for a provider's failures, so most are known by their words.
var (
	statusText   = regexp.MustCompile(`(?i)(?:^|error:? |status(?: ?code)?"?[:= ]+|code"?: ?|HTTP |\()([45]\d\d)\b`)
	overflowText = regexp.MustCompile(`(?i)context.?(length|window|overflow)|prompt is too long|too large to compact|exceeds the maximum number of tokens`)
	authText     = regexp.MustCompile(`(?i)(invalid|incorrect)[ _-](x-)?(api[ _-])?key|API key not valid|unauthori[sz]ed|authentication (failed|required)`)
	rateText     = regexp.MustCompile(`(?i)rate.?limit|too many requests|resource.exhausted`)
)

func refused(err error) bool {
	_, ok := errors.AsType[*sdk.RequestError](err)
	return ok
}

func needsLogin(err error) bool {
	refusal, ok := errors.AsType[*sdk.RequestError](err)
	return ok && refusal.Code == codeAuthRequired
}

// explain adds the detail that agents put behind a bare "Internal error".
func explain(err *sdk.RequestError) string {
	var data struct{ Details, Message string }
	if json.Unmarshal(err.Data, &data.Details) != nil {
		_ = json.Unmarshal(err.Data, &data) // it can be anything
	}
	text := err.Message
	for _, detail := range []string{data.Details, data.Message} {
		if !strings.Contains(text, detail) {
			text += ": " + detail
		}
	}
	return schema.Clip(strings.TrimSpace(strings.TrimPrefix(text, "Internal error: ")), maxFailureText)
}

// failure names the error that ended a prompt.
func (a *agent) failure(err *sdk.RequestError) *schema.Error { return failure(err, a.currentModel()) }

// Failure names the error of a model call by a CLI's words for it.
func Failure(text, model string) *schema.Error {
	return failure(&sdk.RequestError{Message: text}, model)
}

func failure(err *sdk.RequestError, model string) *schema.Error {
	text, status := explain(err), 0
	clues := text + " " + string(err.Data)
	if match := statusText.FindStringSubmatch(clues); err.Code >= 400 && err.Code < 600 {
		status = err.Code
	} else if match != nil {
		status, _ = strconv.Atoi(match[1])
	}
	switch {
	case status == http.StatusTooManyRequests || rateText.MatchString(clues):
		status = http.StatusTooManyRequests
	case overflowText.MatchString(clues):
		status = http.StatusRequestEntityTooLarge
	case err.Code == codeAuthRequired || authText.MatchString(clues):
		status = http.StatusUnauthorized
	case status == http.StatusNotFound:
		return harness.Lasting("the provider has no model %q, or the key may not use it: %s", model, text)
	}
	return harness.ProviderError(status, text)
}
