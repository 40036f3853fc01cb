# Unverified: written from its documentation. It is a fork of OpenCode.
title: MiMo Code
program: mimo
apis: [openai]
abilities: [compact, model, plan_mode, mcp]
own_folders: [.config/mimocode, .local/share/mimocode, .local/state/mimocode, .cache/mimocode]
state_files:
  - .local/share/mimocode/mimocode.db
  - .local/share/mimocode/mimocode.db-wal
  - .local/share/mimocode/memory
quirks: [needs_model, model_at_launch, fixed_folder, partial_input, cancel_ends_turn]
tool_title: "{toolset}_{tool}"
policy: mimocode
plan_mode: plan
work_mode: build
compact_prompt: /compact
model_prefix: compatible/
trust_check: |
  for name in .mimocode/plugin .mimocode/plugins; do if [ -e $name ]; then echo $name; fi; done
  for name in mimocode.json mimocode.jsonc .mimocode/mimocode.json .mimocode/mimocode.jsonc; do
    if [ -f $name ] && grep -Eq '"plugins?"|\\u00[67]' $name; then echo $name; fi
  done
args: [acp]
env:
  MIMOCODE_DISABLE_AUTOUPDATE: "1"
  MIMOCODE_DISABLE_LSP_DOWNLOAD: "1"
  MIMOCODE_DISABLE_MODELS_FETCH: "1"
  MIMOCODE_ENABLE_ANALYSIS: "false"
  MIMOCODE_DISABLE_PROJECT_CONFIG: "{{if not .Trusted}}1{{end}}"
  MIMOCODE_PURE: "{{if not .Trusted}}1{{end}}"
  MIMOCODE_SERVER_PASSWORD: "{{random}}"
  MIMOCODE_CONFIG_CONTENT: |
    {
      "model": {{json (print "compatible/" .Model)}},
      "enabled_providers": ["compatible"],
      "provider": {"compatible": {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": "{{.URL}}", "apiKey": "{env:{{.TokenEnv}}}"},
        "models": { {{json .Model}}: {} }
      }},
      "instructions": [{{json (print .Workspace "/AGENTS.md")}}],
      "permission": {
        {{range .Toolsets}}"{{.}}_*": "ask",{{end}}
        "bash": "ask", "edit": "ask", "webfetch": "ask", "external_directory": "allow", "task": "deny"
      },
      "agent": {
        "build": {"permission": {{.Rules.AndDeny "task"}} },
        "plan": {"permission": {{.Rules.AndDeny "task" "edit"}} }
      }
    }
