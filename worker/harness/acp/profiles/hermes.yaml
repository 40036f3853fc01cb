# Unverified: written from its documentation.
title: Hermes Agent
program: hermes
apis: [openai]
abilities: [compact, model, images]
own_folders: [.hermes]
state_files: [.hermes/state.db, .hermes/state.db-wal]
quirks: [needs_model, model_at_launch, silent_load]
model_prefix: "custom:"
compact_prompt: /compress
compact_done: (?m)^Context compressed
args: [acp]
files:
  .hermes/config.yaml: |
    model: {provider: custom, default: {{json .Model}}, base_url: "{{.URL}}", api_key: "{{.Token}}"}
    approvals: {mode: manual}
