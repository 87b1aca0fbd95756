// Package manual has the tests that hold the README and docs/ to the repository: their links, their
// YAML and Go, and the files, tests and routes that they name. Each program's own tests run its commands.
package manual
