package runner

import (
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/worker/sandbox"
	"github.com/drover/drover/worker/session"
)

// gitConfigFile lies in the home. It takes the place of the system's file, so any other setting overrides it.
const gitConfigFile = ".drover/gitconfig"

const (
	// authorConfig holds in every repository, so also in a submodule.
	authorConfig = "[user]\n\tname = Agent\n\temail = agent@drover.invalid\n[include]\n\tpath = /etc/gitconfig\n"
	// guardedConfig is for a user's own folder. Git cannot write its settings there, and would
	// fail to make a branch that tracks a remote one.
	guardedConfig = "[branch]\n\tautoSetupMerge = false\n"
)

// configureGit lets a session commit and branch without settings of its own.
func (s *site) configureGit(box *sandbox.Sandbox, profile session.Profile) {
	chosen := profile.Settings.Workspace
	// A child's or a fork's workspace may be the copy of a repository, though it names none.
	isCopy := len(profile.Ancestors) > 0 || profile.Settings.ForkOf != ""
	config := authorConfig
	switch {
	case slices.ContainsFunc(s.config.Env, func(entry string) bool { return strings.HasPrefix(entry, "GIT_CONFIG_SYSTEM=") }):
		return
	case chosen.Path != "" && s.config.Sandboxed:
		config += guardedConfig
	case chosen.Git == "" && !isCopy:
		return
	}
	// A file that is written again would be a change for the next checkpoint.
	if present, _ := sandbox.ReadFile(box.HomeFiles(), gitConfigFile, int64(len(config))); string(present) != config {
		if err := sandbox.WriteFile(box.HomeFiles(), gitConfigFile, []byte(config)); err != nil {
			s.owner.Load().log.Warn().Err(err).Msg("cannot write the session's git settings")
			return
		}
	}
	box.Export("GIT_CONFIG_SYSTEM=" + path.Join(box.Home(), gitConfigFile))
}
