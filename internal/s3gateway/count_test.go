package s3gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

func TestCallsAreCounted(t *testing.T) {
	f := newFixture(t)
	f.put("a", "text")
	f.holds("a", "text")
	f.holds("a", "text")
	f.expect("404 NoSuchKey", "ann", "GET /data/none", "")
	f.expect("404 NoSuchKey", "ann", "PUT /data/b", "", "X-Amz-Copy-Source", "/data/none")
	f.expect("501 NotImplemented", "ann", "GET /data/a?acl", "")
	f.expect("501 NotImplemented", "ann", "BREW /data/a", "")
	f.expect("403 InvalidAccessKeyId", "nobody", "GET /data/a", "")

	scrape, err := http.NewRequestWithContext(f.ctx, http.MethodGet, "http://"+f.mds.APIAddr.String()+"/metrics", nil)
	f.Must(err)
	scrape.Header.Set("Authorization", "Bearer "+f.mds.Token)
	for _, want := range []struct {
		op, status string
		n          int
	}{
		{"PutObject", "OK", 1}, {"GetObject", "OK", 2}, {"GetObject", "NoSuchKey", 1}, {"CopyObject", "NoSuchKey", 1},
		{"other", "NotImplemented", 2}, {"other", "InvalidAccessKeyId", 1},
	} {
		line := fmt.Sprintf("terrace_s3_requests_total{op=%q,status=%q} %d\n", want.op, want.status, want.n)
		testenv.Eventually(t, line, func() bool { return strings.Contains(f.send(scrape)+"\n", line) })
	}
}
