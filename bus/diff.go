package bus

import (
	"context"

	"github.com/drover/drover/schema"
)

// Diff returns what has changed in a session's git workspace since the clone,
// without waking it. Large values are resolved.
func (c *Client) Diff(ctx context.Context, session string) (schema.Diff, error) {
	diff, err := askSession[schema.Diff](ctx, c, session, schema.QueryDiff, struct{}{})
	if err == nil {
		err = diff.Resolve(func(blob schema.Blob) ([]byte, error) { return c.conn.ReadBlob(ctx, blob) })
	}
	return diff, err
}
