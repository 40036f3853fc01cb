// Package metrics serves a worker's health checks, and its figures for Prometheus.
package metrics

import (
	"fmt"
	"net/http"
)

// Worker is what is asked of a worker at each request.
type Worker interface {
	// Unready says why it takes no new sessions, or returns nil.
	Unready() error
}

// Handler serves /healthz and /readyz.
func Handler(worker Worker) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := worker.Unready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	return mux
}
