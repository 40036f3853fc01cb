# Unverified: written from its documentation and from published screens.
title: Hermes Agent
program: hermes
apis: [openai]
args: [chat]
resume: [--continue]
own_folders: [.hermes]
state_files: [.hermes/state.db, .hermes/state.db-wal]
files:
  .hermes/config.yaml: |
    model: {provider: custom, default: {{json .Model}}, base_url: "{{.URL}}", api_key: "{{.Token}}"}
    approvals: {mode: manual}
ready: '^─+\n❯((?s:.*?))\n─+(?:\n.*){0,12}\z'
busy: '^⚕ .*(?:\n.*){0,12}\n─+\z'
dialog: '^[⚠?✎] .*\n─+\z'
noise: '^ ⚕ .* │ '
keys: {interrupt: ctrl+c}
compact: {type: /compress, done: '(?i)compressed\b', failed: '(?i)^.*(?:compression failed|not enough conversation).*'}
