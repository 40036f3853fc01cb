package sandbox

import _ "unsafe" // for linkname

// The embedded broker is linked into this binary, and its init starts to read this
// file once a second. That would be all the CPU time that an idle sandbox takes.
// Where the broker has no such variable, this is merely one of our own.
//
//go:linkname brokerStatFile github.com/nats-io/nats-server/v2/server/pse.procStatFile
var brokerStatFile string

// quietBroker makes the next read fail, which makes it the last.
//
//go:norace
func quietBroker() { brokerStatFile = "" }
