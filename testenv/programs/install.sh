#!/bin/sh
# Installs the pinned programs that tests run into .tools/ at the repository's root.
set -eu

pins=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$pins/../.." && pwd)/.tools
mkdir -p "$tools/bin" "$tools/node"

# go_install PROGRAM PACKAGE VERSION
go_install() {
	if ! go version -m "$tools/bin/$1" 2>/dev/null | awk -v want="$3" '$1 == "mod" && $3 == want { found = 1 } END { exit !found }'; then
		echo "installing $1 $3" >&2
		GOBIN="$tools/bin" go install "$2@$3"
	fi
}

go_install nats-server github.com/nats-io/nats-server/v2 v2.15.3
go_install nats github.com/nats-io/natscli/nats v0.5.0

# The stamp is written last, so that an install that was cut short is done again.
stamp=$tools/node/installed-lock.json
if ! cmp -s "$pins/package-lock.json" "$stamp"; then
	echo "installing the agent CLIs" >&2
	rm -f "$stamp"
	cp "$pins/package.json" "$pins/package-lock.json" "$tools/node/"
	(cd "$tools/node" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
	# npm picks the one native build that fits this machine.
	for claude in "$tools"/node/node_modules/@anthropic-ai/claude-code-*/claude; do
		test -x "$claude"
		ln -sf "../${claude#"$tools"/}" "$tools/bin/claude"
	done
	cp "$pins/package-lock.json" "$stamp"
fi
