package integration

import (
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
)

// The ways in which s3Proxy spoils a request.
const (
	refuse = iota
	dropRequest
	dropReply
	cutReply
	s3Faults
)

// s3Proxy stands in front of MinIO, and misbehaves when told to.
type s3Proxy struct {
	flaky   atomic.Bool // spoil two requests in five
	holding atomic.Bool // never answer an upload
	held    atomic.Int64
	spoiled [s3Faults]atomic.Int64

	minio *httputil.ReverseProxy
	mu    sync.Mutex
	dice  *rand.Rand
}

func (p *s3Proxy) start(t *testing.T, endpoint string) string {
	p.minio, p.dice = httputil.NewSingleHostReverseProxy(must(url.Parse(endpoint))(t)), rand.New(rand.NewPCG(1, 1))
	p.minio.ErrorLog = log.New(io.Discard, "", 0)
	server := &httptest.Server{Listener: must(net.Listen("tcp", lab.Address+":0"))(t), Config: &http.Server{Handler: p}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func (p *s3Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.holding.Load() && r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/objects/") {
		p.minio.ServeHTTP(httptest.NewRecorder(), r)
		p.held.Add(1)
		<-r.Context().Done()
		return
	}
	p.mu.Lock()
	fault := p.dice.IntN(s3Faults * 5 / 2)
	p.mu.Unlock()
	if !p.flaky.Load() || fault >= s3Faults {
		p.minio.ServeHTTP(w, r)
		return
	}
	p.spoiled[fault].Add(1)
	reply := httptest.NewRecorder()
	switch fault {
	case refuse:
		http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
		return
	case dropReply:
		p.minio.ServeHTTP(reply, r)
	case cutReply:
		p.minio.ServeHTTP(reply, r)
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes()[:reply.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
	}
	panic(http.ErrAbortHandler)
}

// leastSpoiled returns the count of the rarest fault.
func (p *s3Proxy) leastSpoiled() int64 {
	least := p.spoiled[0].Load()
	for i := range p.spoiled {
		least = min(least, p.spoiled[i].Load())
	}
	return least
}
