package report

import "time"

// Explanation says what the objectives make of a file, or of the files below a folder.
type Explanation struct {
	Where
	Objectives []Match   `json:"objectives"`
	Until      time.Time `json:"until,omitzero" doc:"When time alone next changes which objectives apply"`
	// Steps are what is yet to be done, and Obstacles what stands in the way.
	Steps     []Tally `json:"steps"`
	Obstacles []Tally `json:"obstacles"`
}

// Match is an objective that covers some files.
type Match struct {
	Name  string   `json:"name"`
	When  string   `json:"when,omitempty"`
	Asks  []string `json:"asks"`
	Files int64    `json:"files" doc:"The files that it applies to"`
	Met   int64    `json:"met" doc:"Those of them that meet it"`
}

// Tally is a statement, and the files that it is true of.
type Tally struct {
	Text    string `json:"text"`
	Files   int64  `json:"files"`
	Bytes   int64  `json:"bytes"`
	Example string `json:"example" doc:"The path of one of the files"`
}

// Plan is what a set of objectives would do to the files as they are now.
type Plan struct {
	Objectives []Match `json:"objectives"`
	Moves      []Flow  `json:"moves"`
	Drops      []Total `json:"drops"`
	Fits       bool    `json:"fits" doc:"No copy lacks room"`
	// NoRoomFiles and NoRoomBytes count the copies that would wait for room.
	NoRoomFiles int64    `json:"no_room_copies"`
	NoRoomBytes int64    `json:"no_room_bytes"`
	Open        int64    `json:"open_files" doc:"Files left out because they are being written"`
	Obstacles   []Tally  `json:"obstacles"`
	Warnings    []string `json:"warnings"`
}

// Flow counts the copies from one volume to another.
type Flow struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Files int64  `json:"files"`
	Bytes int64  `json:"bytes"`
}

// Tags are the tags of a file or a folder, without those that it inherits.
type Tags struct {
	Path string            `json:"path"`
	Tags map[string]string `json:"tags"`
}
