// Package bench times Drover beside a baseline, on real processes. `make bench`
// runs it, and docs/performance.md describes each row.
package bench
