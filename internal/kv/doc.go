// Package kv is the ordered key-value store under the namespace. It knows nothing of files.
//
// # Concepts
//
// A [Store] is a [Bolt], in local files, or a [Remote], in a [Database] across a network. Both work alike. The
// updates that arrive during one commit share the next, which appends one record to a log. Its changes are read
// from a layer in memory, until a checkpoint freezes that layer and writes it to the tables below. A state is
// thus the active layer, perhaps a frozen one, and a bottom: the bbolt file, or a cache of the database's rows.
//
// [Format] is the version of all of this, and of the records that other packages keep here.
//
// # Locking
//
// One goroutine runs every update, in turn, so an update must neither block nor start another. A state is
// published once it is durable, and never changes after that, so readers wait for no update. They only keep
// their bottom from being released, which is why a view should be short.
//
// # Errors
//
// An update that fails or panics is undone alone, and its neighbours are committed. [ErrFull] means that nothing
// has changed. Any other failure to commit leaves the outcome unknown, and the store then refuses all further
// work, until it is opened again and finds out from its log.
package kv
