package state

// Gateway returns a client for the server's own gateways. It has no lease and no session, and is not
// remembered, so no grace period waits for it.
func (t *Table) Gateway(host func() string) *Client {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.serial++
	return &Client{
		ID: uint64(t.boot)<<32 | uint64(uint32(t.serial)), Identity: Identity{Owner: "[gateway]", Host: host},
		states: make(map[uint64]stateful), confirmed: true, reclaimed: true, refusals: promptRefusals,
	}
}
