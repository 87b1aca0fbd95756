package kv

// TinyLogs makes checkpoints frequent.
var TinyLogs = BoltOptions{logLimit: 400, Failpoint: func(string) error { return nil }}
