package report

import "slices"

// Group is some shares that one mds serves at a time.
type Group struct {
	Name   string  `json:"name"`
	API    string  `json:"api" doc:"The URL of its owner; empty if this server's configuration lacks the group"`
	Here   bool    `json:"here" doc:"It is the one that answered"`
	Shares []Share `json:"shares"`
}

// Share is a share's name, and the id that the ids of its files start with.
type Share struct {
	Name string `json:"name"`
	ID   uint16 `json:"id"`
}

// Has reports whether a share is in the group.
func (g Group) Has(share string) bool {
	return slices.ContainsFunc(g.Shares, func(s Share) bool { return s.Name == share })
}

// ShareNames lists the group's shares.
func (g Group) ShareNames() []string {
	names := make([]string, len(g.Shares))
	for i, s := range g.Shares {
		names[i] = s.Name
	}
	return names
}

// GroupStatus says who serves a group.
type GroupStatus struct {
	Name     string   `json:"name"`
	Shares   []string `json:"shares"`
	Owner    string   `json:"owner" doc:"The machine that serves it"`
	Standbys []string `json:"standbys"`
	Error    string   `json:"error,omitempty" doc:"Why it did not answer"`
}
