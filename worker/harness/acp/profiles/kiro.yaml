# Unverified: written from its documentation.
title: Kiro CLI
program: kiro-cli
own_login: true
abilities: [compact, model, images, mcp]
state_files: [.kiro/sessions/cli]
quirks: [late_compaction]
compact_prompt: /compact
args: [acp]
