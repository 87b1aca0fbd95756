package report

// The levels of a finding, worst first.
const (
	Problem = "problem"
	Warning = "warning"
	Skipped = "skipped"
	OK      = "ok"
)

// Diagnosis is what `mds doctor` has found.
type Diagnosis struct {
	Healthy  bool      `json:"healthy" doc:"No finding is a problem"`
	Findings []Finding `json:"findings"`
}

// Finding is one outcome of a check, with all the places where it holds.
type Finding struct {
	Check   string   `json:"check"`
	Level   string   `json:"level" enum:"problem,warning,skipped,ok"`
	Where   []string `json:"where" doc:"Volumes, hosts or mount points"`
	Text    string   `json:"text" doc:"What is wrong, what is well, or why it was not checked"`
	Example string   `json:"example,omitempty" doc:"What was seen at one of them"`
	Fix     string   `json:"fix,omitempty"`
}
