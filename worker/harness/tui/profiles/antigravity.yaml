# Unverified: written from its documentation and from published screens.
title: Antigravity
program: agy
args: ["{{with .Model}}--model={{.}}{{end}}"]
resume: [--continue]
own_folders: [.gemini]
state_files: [.gemini/antigravity-cli/conversations]
ready: '^─+\n>((?s:.*?))\n─+(?:\n.*){1,12}\z'
busy: '^ *esc to cancel.*\z'
dialog: '(?:Run this command\?|Select login method|Terms of Service & Data Use).*(?:\n.*){0,20}\z'
