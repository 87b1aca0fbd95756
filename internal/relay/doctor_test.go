package relay

import (
	"errors"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/report"
)

func TestASilentGroupIsAProblem(t *testing.T) {
	about := func(host string) answer[report.Diagnosis] {
		return answer[report.Diagnosis]{value: report.Diagnosis{Healthy: true, Findings: []report.Finding{{Check: "nconnect", Level: report.OK, Where: []string{host}}}}}
	}
	d, err := mergeDiagnoses([]answer[report.Diagnosis]{about("gpu2"), about("gpu1"), {group: report.Group{Name: "west"}, err: errors.New("refused")}})
	if err != nil || d.Healthy || len(d.Findings) != 2 || !slices.Equal(d.Findings[0].Where, []string{"west"}) ||
		!slices.Equal(d.Findings[1].Where, []string{"gpu1", "gpu2"}) {
		t.Errorf("got %+v, %v", d, err)
	}
}
