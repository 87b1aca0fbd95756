package relay

import (
	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/report"
)

// mergeDiagnoses counts a group that does not answer as a problem. Each knows only its own clients.
func mergeDiagnoses(answers []answer[report.Diagnosis]) (report.Diagnosis, error) {
	parts := make([]report.Diagnosis, len(answers))
	for i, a := range answers {
		if parts[i] = a.value; a.err != nil {
			parts[i] = doctor.SilentGroup(a.group.Name, a.err)
		}
	}
	return doctor.Merge(parts...), nil
}
