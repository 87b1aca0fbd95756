package api

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/history"
	"github.com/terracefs/terrace/internal/report"
)

// userHeader is who the caller says that it is, percent-encoded.
const userHeader = "Terrace-User"

// routine are the admin's routes that jobs and timers call, and which would crowd the others out of the history.
var routine = []string{"/v1/stagings", "/v1/tags", "/v1/check", "/v1/scrub", "/v1/backup"}

func recorded(op huma.Operation) bool {
	return leastRole(&op) == access.Admin && op.Method != http.MethodGet && !slices.Contains(routine, op.Path)
}

// beginKey leads to the beginFunc that starts a request's entry in the history.
type beginKey struct{}

type beginFunc func() (end func(detail string, err error))

// witness tells the routes how to put a request in the history.
func (rt *router) witness(book *history.Book) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		begin := func() func(string, error) {
			op := rt.match(r)
			claimed, _ := url.PathUnescape(r.Header.Get(userHeader)) // then it claims nothing
			return book.Begin(report.Event{
				Role: string(callerOf(r.Context())), Address: r.RemoteAddr, For: r.Header.Get("X-Forwarded-For"), User: claimed,
				Action: op.Summary, Detail: describeQuery(op, r.URL.Query()),
			})
		}
		rt.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), beginKey{}, beginFunc(begin))))
	})
}

// record has a handler run between the two halves of its entry in the history.
func record[In, Out any](handle func(context.Context, *In) (Out, error)) func(context.Context, *In) (Out, error) {
	return func(ctx context.Context, in *In) (out Out, err error) {
		begin, kept := ctx.Value(beginKey{}).(beginFunc)
		if !kept {
			return out, errors.New("this server keeps no history, and so makes no changes")
		}
		end := begin()
		out, err = handle(ctx, in)
		end(describe(in, out, err))
		return out, err
	}
}

// describeQuery leaves out what the route does not declare, such as a token that was put there by mistake.
func describeQuery(op *huma.Operation, query url.Values) string {
	var parts []string
	for _, p := range op.Parameters {
		if value := query.Get(p.Name); value != "" && value != "false" {
			parts = append(parts, p.Name+"="+report.Path(value))
		}
	}
	return strings.Join(parts, " ")
}

// describe takes only from the types that it names, because others may hold a secret.
func describe(input, answer any, err error) (string, error) {
	if err != nil {
		return "", err
	}
	switch a := answer.(type) {
	case report.Objectives:
		if in, ok := input.(*applyInput); ok {
			a.Text = string(in.RawBody)
		}
		return DescribeObjectives(a), nil
	case report.Change:
		if !a.Done && a.Left != nil {
			return "", errors.New("refused, since files still need " + strings.Join(a.Volumes, ", "))
		}
		return strings.Join(a.Volumes, ", "), nil
	case report.Adoption:
		return a.Volume + " at " + a.Path, nil
	}
	return "", nil
}

// DescribeObjectives gives their names, and the start of what sha256sum prints for their file.
func DescribeObjectives(o report.Objectives) string {
	sum := sha256.Sum256([]byte(o.Text))
	return fmt.Sprintf("sha256 %x [%s]", sum[:6], strings.Join(o.Names, ", "))
}

type historyInput struct {
	Last int `query:"last" default:"1000" minimum:"1" doc:"How many of the newest"`
}

func historyRoute(api huma.API, book *history.Book) {
	route(api, access.ReadOnly, "GET /v1/history", "Who changed what, oldest first", func(_ context.Context, in *historyInput) ([]report.Event, error) {
		return book.Last(in.Last), nil
	})
}

// History returns the last changes, oldest first.
func (c *Client) History(ctx context.Context, last int) ([]report.Event, error) {
	return call[[]report.Event](ctx, c, request{pattern: "GET /v1/history", query: url.Values{"last": {strconv.Itoa(last)}}, limit: quick})
}

// claimedUser is the value of userHeader: who runs this program, or ran sudo, and where.
var claimedUser = sync.OnceValue(func() string {
	name := strconv.Itoa(os.Getuid())
	if sudoer := os.Getenv("SUDO_USER"); sudoer != "" {
		name = sudoer
	} else if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // it is only a claim
	return url.PathEscape(name + "@" + host)
})
