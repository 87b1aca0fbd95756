package dashboard_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/report"
)

func (c *cluster) get(path string, header ...string) (int, http.Header, string) {
	req, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.url()+path, nil)
	c.must(err)
	if len(header) > 0 {
		req.Header.Set(header[0], header[1])
	}
	resp, err := http.DefaultClient.Do(req)
	c.must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	c.must(err)
	return resp.StatusCode, resp.Header, string(body)
}

func TestOnlyThePageIsPublic(t *testing.T) {
	c := startCluster(t, "gpu01")
	for path, want := range map[string]int{
		"": 200, "dashboard/main.js": 200, "dashboard/nothing.js": 404, "dashboard/..%2fdashboard.go": 404, "v1/traffic": 401, "v1/entries?path=/ai": 401,
	} {
		if status, _, _ := c.get(path); status != want {
			t.Errorf("/%s: status %d, want %d", path, status, want)
		}
	}
	_, header, _ := c.get("")
	if policy := header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	if status, _, _ := c.get("", "If-None-Match", header.Get("ETag")); status != http.StatusNotModified {
		t.Errorf("an unchanged file: status %d", status)
	}
}

func TestEntriesComeInPages(t *testing.T) {
	c := startCluster(t, "gpu01")
	client, bearer := c.mount("gpu01", true), "Bearer "+c.token(access.ReadOnly)
	c.mkdir(client, "d", "d/sub")
	c.write(client, "d/\xff", 5)
	c.must(client.Symlink(t.Context(), "x", "d/link"))
	c.mkdir(client, "d/last")
	c.must(client.SetAttr(t.Context(), "d/last", nfs4client.NewAttrs{Mtime: new(time.Unix(1<<40, 0))})) // JSON has no such date

	var got []string
	for after := "0"; ; {
		status, _, body := c.get("v1/entries?limit=2&path=/ai/d&after="+after, "Authorization", bearer)
		var page struct {
			Entries []report.Entry
			Next    json.Number
		}
		if err := json.Unmarshal([]byte(body), &page); err != nil || status != http.StatusOK {
			t.Fatal(status, body, err)
		}
		for _, e := range page.Entries {
			got = append(got, e.Path, e.Type)
		}
		if got, after = append(got, "|"), page.Next.String(); after == "" {
			break
		}
	}
	if want := `/ai/d/sub folder "/ai/d/\xff" file | /ai/d/link symlink /ai/d/last folder |`; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}

	for query, cause := range map[string]string{
		"entries?path=/ai/none": "no such", "entries?path=/ai&limit=1001": "1000", "entries?path=/ai&after=-1": "after",
		"entries?path=" + url.QueryEscape("/ai/d/\xff/x"): "not a", "traffic?window=7d": "10m",
	} {
		if status, _, body := c.get("v1/"+query, "Authorization", bearer); status/100 != 4 || !strings.Contains(body, cause) {
			t.Errorf("%s: %d %s", query, status, body)
		}
	}
}
