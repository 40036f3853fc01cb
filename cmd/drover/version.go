package main

import "runtime/debug"

// version is set by the linker in a release.
var version string

// ownVersion is otherwise what the go command has stamped: the version that was
// installed, or a checkout's tag or commit.
func ownVersion() string {
	if build, known := debug.ReadBuildInfo(); known && version == "" {
		return build.Main.Version
	}
	return version
}
