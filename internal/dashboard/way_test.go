package dashboard_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// way stands between the browser and the mds, to see what is sent and to play faults that one mds cannot.
type way struct {
	*httptest.Server
	hung   atomic.Bool
	groups atomic.Pointer[string] // JSON to add to the status

	mu   sync.Mutex
	sent strings.Builder
}

func startWay(t *testing.T, mds string) *way {
	target, err := url.Parse(mds)
	if err != nil {
		t.Fatal(err)
	}
	w := new(way)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = w.addGroups
	proxy.ErrorHandler = func(to http.ResponseWriter, _ *http.Request, _ error) { to.WriteHeader(http.StatusBadGateway) }
	w.Server = httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		w.note(r)
		for w.hung.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		proxy.ServeHTTP(to, r)
	}))
	t.Cleanup(func() {
		w.hung.Store(false)
		w.Close()
	})
	return w
}

func (w *way) note(r *http.Request) {
	header := r.Header.Clone()
	header.Del("Authorization")
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Fprintln(&w.sent, r.RequestURI, header)
}

func (w *way) sawOutsideAuthorization(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Contains(w.sent.String(), text)
}

func (w *way) addGroups(r *http.Response) error {
	groups := w.groups.Load()
	if groups == nil || r.Request.URL.Path != "/v1/status" {
		return nil
	}
	defer r.Body.Close()
	status, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(status), "{", `{"groups": `+*groups+",", 1)))
	r.Header.Del("Content-Length")
	return err
}
