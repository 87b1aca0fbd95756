package client

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

func TestARefusedPortNamesTheSetting(t *testing.T) {
	refusal := &nfs4client.OpError{Op: nfs4.OpLookup, Status: nfs4.ErrPerm}
	for _, unprivileged := range []bool{true, false} {
		err := explainRefusal(refusal, unprivileged)
		if !errors.Is(err, syscall.EPERM) || strings.Contains(err.Error(), "secure") != unprivileged {
			t.Errorf("unprivileged %v: %v", unprivileged, err)
		}
	}
}
