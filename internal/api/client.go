package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
)

// quick bounds the calls that do not depend on how many files there are.
const quick = time.Minute

// Client calls an mds. A mistake in the input comes back as a report.InputError.
type Client struct {
	base  string
	token *access.Credential
	http  *http.Client
	// See Only and OrElse.
	group  string
	others []string
}

var _ job.Coordinator = (*Client)(nil)

// Connect returns a client of the mds at a URL or a HOST:PORT. It sends nothing yet.
func Connect(address string, token *access.Credential, trust certs.Trust) (*Client, error) {
	if err := trust.Check(); err != nil {
		return nil, report.InputError{Err: err}
	}
	c := &Client{token: token, http: &http.Client{
		Transport: Transport(trust),
		// The token goes to the mds alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	return c.At(address)
}

// NewClient is Connect with a fixed token and the system's authorities.
func NewClient(address, token string) (*Client, error) {
	credential, err := access.Fixed(token)
	if err != nil {
		return nil, err
	}
	return Connect(address, credential, certs.Trust{})
}

// At returns a client like this one, of another server.
func (c *Client) At(address string) (_ *Client, err error) {
	other := *c
	if other.base, err = baseURL(address); err != nil {
		return nil, err
	}
	return &other, nil
}

// request is one call. Its pattern is such as "GET /v1/status".
type request struct {
	pattern     string
	query       url.Values
	contentType string
	body        []byte
	limit       time.Duration
}

// send returns a successful response's body.
func (c *Client) send(ctx context.Context, r request) (io.ReadCloser, error) {
	resp, err := c.do(ctx, r)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func (c *Client) do(ctx context.Context, r request) (*http.Response, error) {
	token := c.token.Token()
	resp, err := c.try(ctx, r, token)
	if errors.Is(err, job.ErrDenied) { // nothing was done, so the request may be repeated
		if other := c.token.Instead(token); other != "" {
			resp, err = c.try(ctx, r, other)
		}
	}
	if errors.Is(err, job.ErrDenied) && !errors.As(err, new(wrongRole)) && c.token.Renewable() {
		return nil, errors.New(err.Error()) // no longer for good, so that a mover waits for a new token
	}
	return resp, err
}

// try goes on to another server only if nothing was sent.
func (c *Client) try(ctx context.Context, r request, token string) (*http.Response, error) {
	resp, err := c.tryAt(ctx, c.base, r, token)
	for _, other := range c.others {
		if !isDialError(err) {
			break
		}
		if there, otherErr := c.tryAt(ctx, other, r, token); !isDialError(otherErr) {
			return there, otherErr
		}
	}
	return resp, err
}

func isDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

func (c *Client) tryAt(ctx context.Context, base string, r request, token string) (*http.Response, error) {
	method, path, _ := strings.Cut(r.pattern, " ")
	query := url.Values{}
	if maps.Copy(query, r.query); c.group != "" && query.Get("group") == "" {
		query.Set("group", c.group)
	}
	req, err := http.NewRequestWithContext(ctx, method, base+path+"?"+query.Encode(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	if method != http.MethodGet {
		req.Header.Set(userHeader, claimedUser())
	}
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	resp, err := c.http.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach the mds at %s: %w", base, failure.Err)
	} else if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		c.token.Accepted(token)
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, c.explain(resp)
}

// wrongRole is the refusal of a token that no rotation would mend.
type wrongRole struct{ error }

func (w wrongRole) Unwrap() error { return w.error }

func (c *Client) explain(resp *http.Response) error {
	var problem huma.ErrorModel
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	_ = json.Unmarshal(answer, &problem) // without one, the status speaks
	text := problem.Detail
	for _, detail := range problem.Errors {
		text += fmt.Sprintf("; %s: %s", detail.Location, detail.Message)
	}
	switch code := resp.StatusCode; {
	case code == http.StatusUnauthorized:
		return fmt.Errorf("%s: %w; its data folder has the present admin.token, read-only.token and mover.token", c.base, job.ErrDenied)
	case code == http.StatusForbidden && text != "":
		return wrongRole{fmt.Errorf("%s: %w: %s", c.base, job.ErrDenied, text)}
	case code == http.StatusBadRequest && bytes.HasPrefix(answer, []byte(wantsTLS)):
		return c.errWantsTLS()
	case code == http.StatusRequestHeaderFieldsTooLarge:
		return report.BadInput("the path is too long")
	case text == "":
		return fmt.Errorf("%s answered %s; is it an mds?", c.base, resp.Status)
	case code < http.StatusInternalServerError:
		return report.BadInput("%s", text)
	}
	return errors.New(text)
}

func call[Out any](ctx context.Context, c *Client, r request) (out Out, err error) {
	if r.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.limit)
		defer cancel()
	}
	answer, err := c.send(ctx, r)
	if err != nil {
		return out, err
	}
	defer answer.Close()
	if err := json.NewDecoder(answer).Decode(&out); err != nil {
		return out, fmt.Errorf("reading the answer of %s: %w", c.base, err)
	}
	_, _ = io.CopyN(io.Discard, answer, 16) // reaching the end frees the connection
	return out, nil
}

func post[Out, In any](ctx context.Context, c *Client, path string, in In) (out Out, err error) {
	text, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return call[Out](ctx, c, request{pattern: "POST " + path, contentType: "application/json", body: text, limit: quick})
}
