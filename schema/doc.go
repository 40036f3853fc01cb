// Package schema is Drover's public vocabulary: subjects, commands, events,
// queries, error codes and limits. It does no I/O.
//
// drover.schema.json, beside this file, holds the same shapes as JSON Schema.
package schema
