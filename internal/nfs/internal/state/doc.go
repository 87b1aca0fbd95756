// Package state keeps what NFSv4.1 clients hold, and takes it back. It knows files only by their ids.
//
// A Client is one boot of a machine or a program. It sends requests in the slots of its Sessions, and
// each renews its lease. On a file it may hold four things, each named by a stateid:
//
//   - an open, for reading or writing, which may deny those to others;
//   - a locker, which has one owner's byte-range locks under an open;
//   - a delegation, which lets it open and lock the file without asking;
//   - a layout, which lets it read or write the file's objects without the server.
//
// The last two hide what the client does, so whoever needs the file recalls them, and gets a
// later.Error until they are back. A client that takes longer than its lease and some slack loses them:
// a delegation is revoked, and a layout is fenced through the Hooks. One that is silent for as long
// loses everything.
//
// All of this is in memory. Only the names of clients are stored, so that after a restart a grace
// period can wait for them to reclaim what they held. Nobody gains other state until that is over.
//
// # Locks
//
// Table.mu guards everything but a session's slots, which have Session.mu, and comes first. Neither is
// held across a transaction, a callback or a hook, so a transaction may call the Table. Table.recording
// is held across the transactions on the list of clients, and comes before both.
package state
