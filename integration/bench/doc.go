// Package bench times Terrace beside a peer, on the same machine in the same run. `make bench` runs
// it, and docs/performance.md gives the method of each row.
//
// To add a row, write a benchmark that sets up two sides and passes them to compare.
package bench
