package harness

import (
	"regexp"

	"github.com/drover/drover/schema"
)

var overflowText = regexp.MustCompile(`(?i)context[ _](length|size|window)|maximum (model|prompt) length|(prompt|input) is too long|input token count`)

// SaysOverflow reports whether a provider's refusal says that the context is too
// long. Most answer that with a plain HTTP 400.
func SaysOverflow(text string) bool { return overflowText.MatchString(text) }

// Lasting is a provider_error that trying again will not mend.
func Lasting(format string, args ...any) *schema.Error {
	err := schema.Errorf(schema.CodeProviderError, format, args...)
	err.Retryable = false
	return err
}

// TooMuchOutput is the failure of an agent that has passed Launch.MaxOutput.
func TooMuchOutput(limit int64) *schema.Error {
	return schema.Errorf(schema.CodeTooLarge, "the agent was stopped for writing more than its max_output of %d MiB after one message", limit>>20)
}
