package main

import (
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"syscall"
)

// The benchmark's -profile adds this file to cmd/drover. One SIGUSR1 begins the
// profiles and the next writes them. The file "running" exists between the two.
func init() {
	prefix := os.Getenv("BENCH_PROFILE")
	if prefix == "" {
		return
	}
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	create := func(name string) *os.File {
		file, err := os.Create(prefix + name)
		check(err)
		return file
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			check(pprof.StartCPUProfile(create("cpu")))
			if os.Getenv("BENCH_TRACE") == "true" {
				check(trace.Start(create("trace")))
			}
			create("running")
			<-signals
			trace.Stop()
			pprof.StopCPUProfile()
			runtime.GC()
			for _, name := range []string{"heap", "goroutine"} {
				check(pprof.Lookup(name).WriteTo(create(name), 0))
			}
			check(os.Remove(prefix + "running"))
		}
	}()
}
