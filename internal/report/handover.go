package report

// Seating says which machine serves a group from PostgreSQL, and which wait to.
type Seating struct {
	Group    string   `json:"group"`
	Owner    string   `json:"owner"`
	Epoch    int64    `json:"epoch" doc:"Rises with each owner"`
	Standbys []string `json:"standbys"`
}

// Handover is a change of owner that has begun.
type Handover struct {
	Group string `json:"group"`
	From  string `json:"from"`
	To    string `json:"to"`
	Epoch int64  `json:"epoch" doc:"That of the owner who leaves"`
}
