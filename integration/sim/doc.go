// Package sim tests the whole mds in one process, on volumes in memory, through Terrace's own NFS
// client: against a model of a file system, across crashes at every durable step, and under faults.
//
// Each random test logs its seed, and TERRACE_SEED replays it. The seed fixes the operations, the
// bytes and the crash points; how they interleave with the server's background work is up to the
// scheduler. TERRACE_SIM_LOG=1 prints the server's log as it is written.
package sim
