package server_test

import (
	"testing"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestAReadOverNFSBringsTheFileToItsReader(t *testing.T) {
	c := newCluster(t, func(c *config.Config) { c.Volumes[1].Aliases = []string{"127.0.0.1"} })
	c.apply("objectives: [{name: follow, place_on: readers}]")
	c.Write("/ai/a", "nas", "bytes")
	client, err := nfs4client.Mount(t.Context(), nfs4client.Options{
		Config: nfs4client.Config{Addr: c.mds.NFSAddr.String(), Owner: "reader", Cred: rpc.Cred{Flavor: rpc.AuthSys}}, Root: "/ai",
	})
	c.Must(err)
	defer client.Abandon()
	_, err = client.ReadFile(t.Context(), "a")
	c.Must(err)
	testenv.Eventually(t, "a copy on the reader", func() bool { return c.On("/ai/a") == "gpu2 nas" })

	// The client has the file's attributes cached, perhaps under a delegation.
	tags, err := c.client.Tag(t.Context(), "/ai/a", map[string]string{"keep": "hot"})
	if err != nil || tags.Tags["keep"] != "hot" {
		t.Errorf("got %v, %v", tags, err)
	}
}
