package tiers

// Load is what some servers have on a volume, and ask of it.
type Load struct {
	// Bytes are in use, Garbage is given up when its room is needed, and Incoming is on its way.
	Bytes    int64 `json:"bytes,omitempty"`
	Garbage  int64 `json:"garbage,omitempty"`
	Incoming int64 `json:"incoming,omitempty"`
	// Wanted is the size of a copy for which they cannot make room themselves.
	Wanted int64 `json:"wanted,omitempty"`
	// Busy counts those that draw on its bandwidth.
	Busy int `json:"busy,omitempty"`
}

// Others returns the load of the other servers that use the volume.
func (m *Member) Others() Load {
	if load := m.others.Load(); load != nil {
		return *load
	}
	return Load{}
}

// SetOthers records what Others returns.
func (m *Member) SetOthers(load Load) { m.others.Store(&load) }
