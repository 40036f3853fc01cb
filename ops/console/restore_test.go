package console_test

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/drover/drover/ops/gateway"
	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv"
	"github.com/drover/drover/worker"
	"github.com/drover/drover/worker/backup"
)

func TestAnOpenPageDropsWhatARestoreHasDiscarded(t *testing.T) {
	r, ctx := start(t), testenv.Context(t)
	session := r.create("s", schema.Settings{Agent: "shell"})
	session.Turn("echo early")
	var archive bytes.Buffer
	_, err := backup.Write(ctx, r.Conn, &archive)
	check(t, err)
	session.Turn("echo late")
	r.visit("/sessions/s", token)
	r.seesOnly(".bubble", "echo early", "echo late")

	restored := testenv.NewFleet(t)
	_, err = backup.Restore(ctx, restored.Conn, bytes.NewReader(archive.Bytes()))
	check(t, err)
	restored.StartWorker(worker.Options{})
	tokens, err := gateway.NewTokens(token, "")
	check(t, err)
	r.detour.Store(new(http.HandlerFunc(gateway.New(restored.Client, gateway.Options{Tokens: tokens}).ServeHTTP)))
	r.server.CloseClientConnections()

	r.sees(".callout", "Restored from a backup")
	restored.Session("s", "shell").Turn("echo after")
	r.seesOnly(".bubble", "echo early", "echo after")
}
