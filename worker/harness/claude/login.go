package claude

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/drover/drover/schema"
)

const loginEnv = "CLAUDE_CODE_OAUTH_TOKEN"

func loginFile(getenv func(string) string) string {
	dir := getenv("CLAUDE_CONFIG_DIR")
	if home := getenv("HOME"); home != "" {
		dir = cmp.Or(dir, filepath.Join(home, configDir))
	}
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, ".credentials.json")
}

// readLogin never renews a login: refresh tokens work once, so that would log
// the user's own CLI out.
func readLogin(getenv func(string) string) (string, error) {
	file := loginFile(getenv)
	if file == "" {
		return "", noLogin("cannot be found without HOME or CLAUDE_CONFIG_DIR", "set one")
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", noLogin("is missing", "run `claude auth login`")
	}
	var credentials struct {
		OAuth struct {
			AccessToken string `json:"accessToken"`
			ExpiresAt   int64  `json:"expiresAt"`
		} `json:"claudeAiOauth"`
	}
	if err != nil || json.Unmarshal(data, &credentials) != nil || credentials.OAuth.AccessToken == "" {
		return "", noLogin("cannot be read from .credentials.json", "run `claude auth login`")
	}
	if expiry := credentials.OAuth.ExpiresAt; expiry != 0 && time.Now().After(time.UnixMilli(expiry)) {
		return "", noLogin("has expired", "use `claude` once to renew it")
	}
	return credentials.OAuth.AccessToken, nil
}

func noLogin(problem, remedy string) error {
	return schema.Errorf(schema.CodeProviderAuth,
		"the Claude Code login %s: %s, or set ANTHROPIC_API_KEY, or %s from `claude setup-token`", problem, remedy, loginEnv)
}
