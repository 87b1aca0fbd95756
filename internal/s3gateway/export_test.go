package s3gateway

import "time"

// Abandon does what the passing of a day does to the uploads that have had no call since a time.
func (g *Gateway) Abandon(since time.Time) { g.uploads.abandon(since) }

// Hurry makes every call that may be slow answer as a slow one does.
func (g *Gateway) Hurry() { g.heartbeat = time.Microsecond }

// Occupy takes all of a key's calls, and returns a function that gives one back.
func (g *Gateway) Occupy(id string) (release func()) {
	for range maxCalls {
		g.accounts[id].calls <- struct{}{}
	}
	return func() { <-g.accounts[id].calls }
}
