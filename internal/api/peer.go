package api

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/danielgtaylor/huma/v2"

	"github.com/terracefs/terrace/internal/access"
)

// Peer takes the messages that the servers of a cluster send each other. They are no part of the API.
type Peer interface {
	Peer(ctx context.Context, message []byte) (reply []byte, err error)
}

type peerInput struct {
	RawBody []byte `contentType:"application/octet-stream"`
}

func peerRoute(api huma.API, p Peer) {
	op := operation(access.Server, "POST /v1/peer", "For the servers of other groups")
	op.MaxBodyBytes = 64 << 20
	huma.Register(api, op, func(ctx context.Context, in *peerInput) (*body[[]byte], error) {
		reply, err := p.Peer(ctx, in.RawBody)
		if err != nil {
			return nil, httpError(err)
		}
		return &body[[]byte]{reply}, nil
	})
}

// Peer sends a message to the server of a group.
func (c *Client) Peer(ctx context.Context, group string, message []byte) ([]byte, error) {
	return call[json.RawMessage](ctx, c, request{
		pattern: "POST /v1/peer", query: url.Values{"group": {group}}, contentType: "application/octet-stream", body: message,
	})
}
