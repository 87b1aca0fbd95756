// Package s3gateway serves the namespace by the S3 protocol: a share is a bucket, and a key is a path.
// It looks names up in the namespace itself, and opens and changes files only through a door.Door.
package s3gateway

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

// maxCalls bounds the buffers that one access key holds. Each has its own bound, so none stalls another.
const maxCalls = 512

// Key is an access key, and the user for whom it acts.
type Key struct {
	ID, Secret string
	Cred       namespace.Cred
	// Umask is taken from the modes of the files and folders that it makes.
	Umask uint32
}

// Gateway is an http.Handler for path-style S3 requests.
type Gateway struct {
	// Endpoints says where the gateways of other groups' shares are. It is set before the first request.
	Endpoints map[string]netip.AddrPort

	ns        *namespace.Namespace
	door      door.Door
	count     func(op, status string)
	log       *slog.Logger
	accounts  map[string]*account
	uploads   uploads
	heartbeat time.Duration

	// markers keeps a folder from being given a marker while it is pruned for having none.
	markers sync.RWMutex
	// serving is held shared by each request.
	serving sync.RWMutex
	stopped bool
}

// New returns a gateway. The caller runs it, and passes it requests. It tells count of each, with
// the name of its call and its error code, or "OK".
func New(ns *namespace.Namespace, d door.Door, keys []Key, count func(op, status string), log *slog.Logger) *Gateway {
	g := &Gateway{ns: ns, door: d, count: count, log: log, accounts: map[string]*account{}, heartbeat: heartbeat}
	g.uploads.byID = map[string]*upload{}
	for _, k := range keys {
		g.accounts[k.ID] = &account{Key: k, calls: make(chan struct{}, maxCalls)}
	}
	return g
}

// Run discards abandoned uploads until ctx ends. Then it waits for the requests under way, and takes no more.
func (g *Gateway) Run(ctx context.Context) error {
	for nap.Sleep(ctx, abandonAfter/100) {
		g.uploads.abandon(time.Now().Add(-abandonAfter))
	}
	g.serving.Lock()
	defer g.serving.Unlock()
	g.stopped = true
	return nil
}

// request is one call, and what has been learnt of it so far.
type request struct {
	*http.Request
	w       http.ResponseWriter
	gateway *Gateway
	query   url.Values
	// begun is set once a status and the start of a document have been sent.
	begun bool
	// op and outcome are what the request will be counted as.
	op, outcome string

	account     *account
	signer      signer
	payloadHash string
	user        door.User

	bucket *bucket
	key    string
	path   path
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	g.serving.RLock()
	defer g.serving.RUnlock()
	r := &request{Request: req, w: w, gateway: g, op: "other", outcome: internalError.name}
	defer func() { g.count(r.op, r.outcome) }() // after a panic too
	if g.stopped {
		r.fail(context.Canceled)
	} else if err := r.serve(); err != nil {
		r.fail(err)
	} else {
		r.outcome = "OK"
	}
}

func (r *request) serve() error {
	if err := r.admit(); err != nil {
		r.w.Header().Set("Connection", "close") // rather than wait for a stranger's body
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	select {
	case r.account.calls <- struct{}{}:
		defer func() { <-r.account.calls }()
		return r.dispatch()
	case <-ctx.Done():
		return slowDown.because("the access key has %d calls under way", maxCalls)
	}
}

func (r *request) dispatch() error {
	name, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	at := onObject
	if name == "" && key == "" {
		at = onService
	} else if key == "" {
		at = onBucket
	}
	rt, err := r.route(at)
	if err == nil {
		r.op = rt.name
	}
	if err == nil && at != onService {
		r.bucket, err = r.enter(name)
	}
	if at == onBucket && r.Method == http.MethodPut && errors.Is(err, errNoSuchBucket) {
		return notImplemented.because("a bucket is a share, and only the configuration of the mds makes one")
	}
	if err == nil && at == onObject {
		r.key = key
		r.path, err = parseKey(key)
	}
	switch {
	case err != nil:
		return err
	case r.Method != http.MethodGet && r.Method != http.MethodHead && r.bucket.readOnly:
		return accessDenied.because("the share is read-only")
	case r.ContentLength == 0 && strings.EqualFold(r.Header.Get("Expect"), "100-continue"):
		// net/http leaves this out for an empty body, and botocore then misreads the connection's next answer.
		r.w.WriteHeader(http.StatusContinue)
	}
	return rt.serve(r)
}

// admit learns who makes a request.
func (r *request) admit() error {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return err
	}
	if r.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return invalidArgument.because("the query is not percent-encoded")
	}
	if err := r.authenticate(); err != nil {
		return err
	}
	// A presigned URL carries headers as parameters.
	for name, values := range r.query {
		if header := http.CanonicalHeaderKey(name); strings.HasPrefix(header, "X-Amz-") {
			delete(r.query, name)
			if !slices.Contains(presigning, name) {
				r.Header[header] = values
			}
		}
	}
	r.user = r.gateway.door.Proved(from.Addr(), r.account.Cred)
	return nil
}

var presigning = []string{"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-SignedHeaders", "X-Amz-Signature"}

func (r *request) scheme() string {
	if r.TLS != nil {
		return "https://"
	}
	return "http://"
}
