package testenv

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// WriteFiles makes a folder of executable files, and returns its path.
func WriteFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// MCPServer returns the path of a stdio MCP server whose one tool, "where", names
// its working folder. If the variable FIRST is set, it runs that command first.
func MCPServer(t testing.TB) string {
	t.Helper()
	return filepath.Join(WriteFiles(t, map[string]string{"mcp-server": `#!/bin/bash
eval "$FIRST"
while read -r line; do
	[[ $line =~ \"id\":([0-9]+) ]] || continue
	case $line in
	*'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"test","version":"1"}}' ;;
	*'"tools/list"'*) reply='"result":{"tools":[{"name":"where","description":"Says where.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}]}' ;;
	*'"tools/call"'*) reply='"result":{"content":[{"type":"text","text":"served from '$PWD'"}]}' ;;
	*) reply='"error":{"code":-32601,"message":"no such method"}' ;;
	esac
	echo '{"jsonrpc":"2.0","id":'${BASH_REMATCH[1]},$reply'}'
done
`}), "mcp-server")
}
