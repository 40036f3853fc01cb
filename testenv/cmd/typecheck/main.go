// Command typecheck finds the compile errors that packages have on another system,
// in a fraction of the time that a cross build takes.
//
//	typecheck GOOS GOARCH PACKAGE...
package main

import (
	"log"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: typecheck GOOS GOARCH PACKAGE...")
	}
	// With NeedDeps the dependencies are read as source, and nothing is compiled.
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.NeedTypes | packages.NeedImports | packages.NeedDeps,
		Env:  append(os.Environ(), "GOOS="+os.Args[1], "GOARCH="+os.Args[2], "CGO_ENABLED=0"),
	}, os.Args[3:]...)
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		os.Exit(1)
	}
}
