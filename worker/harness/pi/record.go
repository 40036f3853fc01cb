package pi

import (
	"github.com/drover/drover/schema"
	"github.com/drover/drover/worker/harness"
)

// recordRow is what the check of a session file reads of a line.
type recordRow struct {
	Type, ID, ParentID, Timestamp string
	Message                       struct {
		Role    schema.Role
		Content harness.RowText
	}
}

func addRow(record *harness.Record, row *recordRow) {
	entry := harness.Entry{ID: row.ID, Parent: row.ParentID, Role: row.Message.Role, Text: string(row.Message.Content)}
	if row.Type == "compaction" {
		entry.SummaryAt = row.Timestamp
	}
	record.Add(entry)
}
