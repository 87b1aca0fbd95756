// Package relay lets any mds answer for all groups. It passes a request on to the group that it concerns,
// or puts it to each and merges their answers. The caller's token goes with it, and is checked again there.
package relay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

const (
	// groupKey is the query parameter that asks one group alone.
	groupKey = "group"
	// passedOn marks a request that must go no further: two servers could each take the other for its owner.
	passedOn = "Terrace-Relayed"
)

// Relay is an http.Handler around the routes of one mds.
type Relay struct {
	Local http.Handler
	// Own is the name of this server's group.
	Own string
	// Groups lists them all, main first. That reads the metadata, so a request that stays here does without.
	Groups    func() ([]report.Group, error)
	Transport http.RoundTripper
}

func (rl Relay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	name, pattern := query.Get(groupKey), r.Method+" "+r.URL.Path
	if rl.staysHere(r.URL.Path, name) {
		rl.Local.ServeHTTP(w, r)
		return
	}
	groups, err := rl.Groups()
	if err != nil {
		api.Refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	switch merge, gathered := mergers[pattern]; {
	case name != "":
		i := slices.IndexFunc(groups, func(g report.Group) bool { return g.Name == name })
		if i < 0 {
			api.Refuse(w, http.StatusBadRequest, fmt.Sprintf("there is no group %q; `mds status` lists them", name))
			return
		}
		rl.pass(w, r, groups[i])
	case len(groups) == 1:
		rl.Local.ServeHTTP(w, r)
	case query.Get("path") != "":
		rl.pass(w, r, ownerOfPath(groups, query.Get("path")))
	case query.Has("id"):
		rl.pass(w, r, ownerOfID(groups, query.Get("id")))
	case pattern == "GET /v1/backup":
		api.Refuse(w, http.StatusBadRequest, "each group has a backup of its own; name one with --group")
	case gathered:
		rl.gather(w, r, groups, merge)
	case pattern == "POST /v1/stagings" || pattern == "POST /v1/adoptions":
		if body, ok := readBody(w, r); ok {
			var about struct{ Path string }
			_ = json.Unmarshal(body, &about) // main says what is wrong with it
			rl.pass(w, r, ownerOfPath(groups, report.RawPath(about.Path)))
		}
	default:
		rl.pass(w, r, groups[0])
	}
}

// staysHere is true of what movers and other servers send all the time.
func (rl Relay) staysHere(route, group string) bool {
	switch {
	case !strings.HasPrefix(route, "/v1/"):
		return true
	case group != "":
		return group == rl.Own
	}
	return strings.HasPrefix(route, "/v1/work/") || route == "/v1/groups" || route == "/v1/shares" || route == "/v1/role"
}

// ownerOfPath gives main a path in no share, to explain the mistake.
func ownerOfPath(groups []report.Group, p string) report.Group {
	share, _, _ := strings.Cut(path.Clean("/" + p)[1:], "/")
	return groups[max(0, slices.IndexFunc(groups, func(g report.Group) bool { return g.Has(share) }))]
}

func ownerOfID(groups []report.Group, text string) report.Group {
	id, _ := strconv.ParseUint(text, 10, 64)
	isIt := func(s report.Share) bool { return namespace.ShareID(s.ID) == namespace.ID(id).Share() }
	return groups[max(0, slices.IndexFunc(groups, func(g report.Group) bool { return slices.ContainsFunc(g.Shares, isIt) }))]
}

// pass has one group answer, as a stream.
func (rl Relay) pass(w http.ResponseWriter, r *http.Request, to report.Group) {
	if to.Here {
		rl.Local.ServeHTTP(w, r)
		return
	}
	if r.Header.Get(passedOn) != "" {
		api.Refuse(w, http.StatusBadGateway, fmt.Sprintf("the address of group %s leads to another group's mds; give all the same configuration", to.Name))
		return
	}
	if to.API == "" {
		api.Refuse(w, http.StatusServiceUnavailable, fmt.Sprintf("group %s is not in this server's configuration; restart it with one that has every group", to.Name))
		return
	}
	target, err := url.Parse(to.API)
	if err != nil {
		api.Refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: rl.Transport,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(target)
			p.SetXForwarded()
			query := p.In.URL.Query()
			query.Set(groupKey, to.Name)
			p.Out.URL.RawQuery = query.Encode()
			p.Out.Header.Set(passedOn, "1")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			api.Refuse(w, http.StatusServiceUnavailable, fmt.Sprintf("group %s does not answer at %s: %v", to.Name, to.API, err))
		},
	}
	proxy.ServeHTTP(w, r)
}

// readBody leaves the body to be read again.
func readBody(w http.ResponseWriter, r *http.Request) (_ []byte, ok bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxBody))
	if err != nil {
		api.Refuse(w, http.StatusRequestEntityTooLarge, err.Error())
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err == nil
}
