package acp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
	"github.com/drover/drover/worker/sandbox"
)

// text is a template of a profile, which is given the facts of a launch.
type text struct{ template *template.Template }

var textFunctions = template.FuncMap{
	"random": rand.Text,
	"json": func(value any) (string, error) {
		data, err := json.Marshal(value)
		return string(data), err
	},
}

func (t *text) UnmarshalYAML(decode func(any) error) (err error) {
	var source string
	if err = decode(&source); err == nil {
		t.template, err = template.New("").Funcs(textFunctions).Parse(source)
	}
	return err
}

// facts are what a profile's templates can use.
type facts struct {
	harness.Endpoint
	Home, Workspace string
	Model, Effort   string
	Instructions    string
	Trusted         bool
}

// recipe is a profile filled in for one launch.
type recipe struct {
	command                  sandbox.Command
	files                    map[string]string
	modelPrefix, modelSuffix string
	// notice is told in the first turn.
	notice *schema.Error
}

func (p *profile) recipe(ctx context.Context, launch harness.Launch) (r recipe, err error) {
	box := launch.Sandbox
	f := facts{
		Endpoint: launch.Endpoint, Home: box.Home(), Workspace: box.Workspace(),
		Model: launch.Model, Effort: launch.Effort, Instructions: launch.Instructions, Trusted: launch.TrustWorkspace,
	}
	if !f.Trusted && p.WorkspaceConfig != nil {
		if r.notice, err = p.weighDistrust(ctx, launch, &f); err != nil {
			return r, err
		}
	}
	fill := func(t text) string {
		var filled strings.Builder
		if t.template != nil && err == nil {
			err = t.template.Execute(&filled, f)
		}
		return strings.TrimSpace(filled.String())
	}

	r.files, r.modelPrefix, r.modelSuffix = map[string]string{}, fill(p.ModelPrefix), fill(p.ModelSuffix)
	r.command.Args = slices.Clone(launch.Command)
	for _, arg := range p.Args {
		if filled := fill(arg); filled != "" {
			r.command.Args = append(r.command.Args, filled)
		}
	}
	r.command.Args = append(r.command.Args, launch.Args...)
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		if filled := fill(p.Env[name]); filled != "" {
			r.command.Env = append(r.command.Env, name+"="+filled)
		}
	}
	for name, content := range p.Files {
		r.files[name] = fill(content)
	}
	return r, err
}

func (r recipe) writeFiles(home *os.Root) error {
	for name, content := range r.files {
		if err := sandbox.WriteFile(home, name, []byte(content)); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}
	return nil
}

// weighDistrust makes up for an agent that reads no AGENTS.md and connects no MCP
// server in a folder that it distrusts.
func (p *profile) weighDistrust(ctx context.Context, launch harness.Launch, f *facts) (notice *schema.Error, err error) {
	if len(launch.Toolsets) > 0 {
		found, err := look(ctx, launch.Sandbox, `for name; do if [ -e "$name" ]; then echo "$name"; fi; done`, p.WorkspaceConfig...)
		if f.Trusted = err == nil && found == ""; f.Trusted || err != nil {
			return nil, err
		}
		notice = schema.Errorf(schema.CodeUnsupported, "%s has none of the configured tools: it connects them only in a folder that it trusts, "+
			"and this one has %s. Set trust_workspace to allow that.", p.Title, strings.Join(strings.Fields(found), ", "))
	}
	notes, err := look(ctx, launch.Sandbox, `if [ -f AGENTS.md ] && [ -r AGENTS.md ] && [ ! -h AGENTS.md ]; then head -c 65536 AGENTS.md; fi`)
	f.Instructions += "\n\n" + strings.ToValidUTF8(notes, "")
	return notice, err
}

// look runs a script in the workspace, which only the sandbox can see.
func look(ctx context.Context, box *sandbox.Sandbox, script string, args ...string) (string, error) {
	process, err := box.Run(sandbox.Command{Args: append([]string{"/bin/sh", "-c", script, "sh"}, args...)})
	if err != nil {
		return "", err
	}
	defer process.Close()
	defer context.AfterFunc(ctx, func() { _ = process.Stdout.SetDeadline(time.Now()) })()
	output, err := io.ReadAll(process.Stdout)
	if err == nil && process.ExitCode() != 0 {
		err = fmt.Errorf("look at the workspace: exit status %d", process.ExitCode())
	}
	return string(output), err
}
