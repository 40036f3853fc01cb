// Package store keeps a fleet's state in JetStream. Workers are built on it;
// other programs use package bus, whose API is stable.
//
// # Who owns a session
//
// The log decides. Each append names the log's last message and fails if there
// is another, so of two workers that believe they own a session one is refused
// at its next write. Nothing that is read proves ownership: a leader that is cut
// off answers with old data for some seconds.
//
// Leases only route. A lease names a worker and never expires; it counts for as
// long as that worker's heartbeat exists. A worker trusts its heartbeat from
// when the last good renewal was sent, for the lease time less a margin, so a
// slow reply cannot extend it. Past that it kills its processes and takes a new
// identity.
//
// # Delivery
//
// A command stays in its stream until a committed entry's cursor covers it.
// The doorbell only says "read up to here": commands are always read from the
// stream, in order, and "no message" is never taken as proof that there is none.
//
// Events are committed to the log first. The outbox then publishes them, singly
// or as an atomic batch, on condition that the one before is the session's last. A
// stale owner can therefore publish only the right next events.
package store
