package model

import (
	"encoding/json"
	"testing"
)

func TestDirectivesUseTheToolsOnOffer(t *testing.T) {
	tool := func(name string, required ...string) []offer {
		return []offer{{name: name, schema: inputSchema{Required: required}}}
	}
	piWrite := offer{name: "write", schema: inputSchema{Properties: map[string]json.RawMessage{"path": {}, "content": {}}}}
	mcp := MCP("my-srv", "echo", `{"a":1}`)
	for _, test := range []struct {
		tools        toolbox
		script, want string
	}{
		{toolbox{offers: tool("bash", "command")}, Shell("ls"), `/bash {"command":"ls"}`},
		{toolbox{offers: tool("bash", "command", "description")}, Shell("ls"), `/bash {"command":"ls","description":"Run a command"}`},
		{toolbox{offers: []offer{piWrite}}, Write("f", "a b"), `/write {"content":"a b","path":"f"}`},
		{toolbox{offers: tool("write", "filePath")}, Write("f", "a"), `/write {"content":"a","filePath":"f"}`},
		{toolbox{offers: tool("Bash")}, Write("f", "it's"), `/Bash {"command":"printf %s 'it'\\''s' > 'f'"}`},
		{toolbox{tool("read"), "pi/1.11.0"}, Write("f", "a"), `/write {"content":"a","path":"f"}`},
		{toolbox{offers: tool("ask_user", "question")}, Ask("Q", "a"), `/ask_user {"choices":["a"],"question":"Q"}`},
		{toolbox{offers: []offer{{namespace: "mcp__my_srv", name: "echo"}}}, mcp, `mcp__my_srv/echo {"a":1}`},
		{toolbox{offers: tool("mcp_my-srv_echo")}, mcp, `/mcp_my-srv_echo {"a":1}`},
		{toolbox{offers: tool("my-srv-echo")}, mcp, `/my-srv-echo {"a":1}`},
		{toolbox{offers: tool("tool_call")}, mcp, `/tool_call {"arguments":{"a":1},"name":"mcp__my-srv__echo"}`},
		{toolbox{}, mcp, `/mcp__my-srv__echo {"a":1}`},
	} {
		use, err := test.tools.use(parse(test.script)[0])
		if got := use.namespace + "/" + use.name + " " + string(use.input); err != nil || got != test.want {
			t.Errorf("%s: got %s, %v; want %s", test.script, got, err, test.want)
		}
	}
}
