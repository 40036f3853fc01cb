package harness

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/schema"
)

func TestARetellingKeepsTheNewestThatFitsAndSaysSo(t *testing.T) {
	var history []schema.Item
	for i := range 10 {
		history = append(history, schema.Item{Type: schema.ItemMessage, Role: schema.RoleUser, Text: fmt.Sprint(i, strings.Repeat("x", maxRetoldSize))})
	}
	retold, err := Retell(t.Context(), Launch{History: func(context.Context) ([]schema.Item, error) { return history, nil }})
	if err != nil || len(retold.Messages) != 5 || retold.Messages[4].Text[0] != '9' || !strings.Contains(retold.Lost.Message, "oldest 6 items") {
		t.Errorf("kept %d, saying %q: %v", len(retold.Messages), retold.Lost.Message, err)
	}
}
