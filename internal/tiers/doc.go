// Package tiers stores the bytes of files on volumes: folders, NFSv3 exports and S3 buckets. It knows nothing
// of paths or versions.
//
// # Concepts
//
// A [Volume] holds objects, named by ids that are never reused, and a [Marker] that says whose volume it is.
// [Open] makes one from a [Spec], and every kind passes one contract test. Folders and exports are also
// [Writable], and exports [Direct]. Adopted storage (source*.go) is a Volume too, with no marker and no objects:
// its files are found by their [Origin].
//
// [Copy] and [Pack] move bytes between volumes, and read back what they have stored. They, like [Stat], [ReadAt]
// and [Fetch], also find a member of a pack, which a Volume's own methods do not.
//
// A [Set] is a cluster's volumes. Each [Member] is probed on its own, and has a [Health]. A [Pool] keeps empty
// objects ready on one, so that creating a file does not wait for it.
//
// # Locking
//
// Volumes, sets and pools are safe for concurrent use. No lock is held across a call to another machine, so
// one dead volume holds up no other. A Set's lock comes before a Member's, and watchers run under neither.
//
// # Errors
//
// What a caller may conclude from an error decides whether data is lost. Only [ErrNotFound] and [ErrCorrupt]
// say anything about a copy, and a volume that has gone or was swapped never gives them: it gives
// [ErrUnreachable] or [ErrWrongVolume]. With [ErrInDoubt], a change may still land, even over a later one,
// so that object must not be written again.
package tiers
