package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/terracefs/terrace/internal/report"
)

func TestObjectivesSavedOnWindows(t *testing.T) {
	const text = "objectives:\n  name: größer\n  path: /ai/runs/\n  when: size > 1 B and age < 30d\n  place_on: NAS\n"
	saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	c := newCluster(t)
	c.apply(saved)
	c.stop()
	c.start()

	var inForce report.Objectives
	_, answer := send(t, http.MethodGet, "http://"+c.mds.APIAddr.String()+"/v1/objectives", c.mds.Token, "")
	c.Must(json.Unmarshal([]byte(answer), &inForce))
	if inForce.Text != text || strings.Join(inForce.Names, ",") != "größer" {
		t.Errorf("got %+v", inForce)
	}
}
