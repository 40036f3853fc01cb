package claude

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

// failure explains a failed result. The kind is from the run's synthetic message.
func (f *frame) failure(kind, model string) *schema.Error {
	text := cmp.Or(f.Result, strings.Join(f.Errors, "; "), "Claude Code failed: "+cmp.Or(f.TerminalReason, f.Subtype))
	status := cmp.Or(f.APIErrorStatus, statusOfKind[kind], statusIn(text))
	switch {
	case slices.Contains([]string{"prompt_too_long", "blocking_limit", "rapid_refill_breaker"}, f.TerminalReason):
		return schema.Errorf(schema.CodeContextExceeded, "%s", text)
	case f.Subtype == "error_max_budget_usd":
		return schema.Errorf(schema.CodeBudgetExceeded, "%s", text)
	case status == http.StatusNotFound:
		return harness.Lasting("the provider has no model %q, or the key may not use it", model)
	case status == 0 && f.TerminalReason != "api_error":
		return harness.Lasting("%s", text)
	default:
		return harness.ProviderError(status, text)
	}
}

var statusOfKind = map[string]int{
	"authentication_failed":  http.StatusUnauthorized,
	"cloud_credential_error": http.StatusUnauthorized,
	"oauth_org_not_allowed":  http.StatusForbidden,
	"account_on_hold":        http.StatusForbidden,
	"verification_required":  http.StatusForbidden,
	"billing_error":          http.StatusPaymentRequired,
	"rate_limit":             http.StatusTooManyRequests,
	"invalid_request":        http.StatusBadRequest,
	"model_not_found":        http.StatusNotFound,
}

var (
	statusText    = regexp.MustCompile(`API Error: \D{0,24}([45]\d\d)\b`)
	rateLimitText = regexp.MustCompile(`(?i)\brate.limit`)
)

// statusIn finds the HTTP status of an error that the CLI gives only as text.
func statusIn(text string) int {
	if match := statusText.FindStringSubmatch(text); match != nil {
		status, _ := strconv.Atoi(match[1])
		return status
	}
	if rateLimitText.MatchString(text) {
		return http.StatusTooManyRequests
	}
	return 0
}
