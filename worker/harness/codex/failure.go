package codex

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

var statusOfKind = map[string]int{
	"unauthorized":              http.StatusUnauthorized,
	"usageLimitExceeded":        http.StatusPaymentRequired,
	"rateLimitExceeded":         http.StatusTooManyRequests,
	"modelNotFound":             http.StatusNotFound,
	"contextWindowExceeded":     http.StatusRequestEntityTooLarge,
	"internalServerError":       http.StatusInternalServerError,
	"serverOverloaded":          http.StatusServiceUnavailable,
	"flexUnavailable":           http.StatusServiceUnavailable,
	"policyCapacityUnavailable": http.StatusServiceUnavailable,
}

var statusText = regexp.MustCompile(`\bstatus:? ([45]\d\d)\b`)

// status is the HTTP status that the error stands for, or 0 if no answer came.
func (e turnError) status() int {
	var detailed map[string]struct {
		Status int `json:"httpStatusCode"`
	}
	harness.Decode(e.Info, &detailed)
	for _, detail := range detailed {
		return detail.Status
	}
	if status, known := statusOfKind[strings.Trim(string(e.Info), `"`)]; known {
		return status
	}
	switch match := statusText.FindStringSubmatch(e.Message); {
	case harness.SaysOverflow(e.Message): // Codex passes on the body of an HTTP 400 unread
		return http.StatusRequestEntityTooLarge
	case match != nil:
		status, _ := strconv.Atoi(match[1])
		return status
	case strings.Contains(e.Message, "stream disconnected"), strings.Contains(e.Message, "timed out"):
		return 0
	default:
		return http.StatusBadRequest
	}
}

func (e turnError) explain(model string) *schema.Error {
	status := e.status()
	if status == http.StatusNotFound {
		return harness.Lasting("the provider has no model %q, or no Responses API: %s", model, e.Message)
	}
	return harness.ProviderError(status, cmp.Or(e.Message, "Codex failed without saying why"))
}
