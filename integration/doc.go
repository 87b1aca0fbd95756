// Package integration tests Terrace from end to end, with real Linux clients and data servers in guests.
// See docs/lab.md.
package integration
