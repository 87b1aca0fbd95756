// Package soak runs the built programs for a long time under mixed load, moves and restarts, and
// looks for leaks. `make soak` runs it; without -soak it is skipped.
package soak
