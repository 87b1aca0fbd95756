package cluster

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// The ports of the gateways.
const (
	NFS3Port = 2050
	S3Port   = 7050
)

// S3Key returns the access key that OpenDoors gives a user, and its secret.
func S3Key(uid int) (id, secret string) {
	return fmt.Sprint("key-", uid), fmt.Sprint("secret-of-", uid)
}

// OpenDoors adds the NFSv3 and S3 gateways to the configuration, with a key for each uid. It comes
// before Start.
func (c *Cluster) OpenDoors(t testing.TB, uids ...int) {
	t.Helper()
	var keys []string
	for _, uid := range uids {
		id, secret := S3Key(uid)
		keys = append(keys, fmt.Sprintf("{id: %s, secret_file: %q, uid: %d, gid: %[3]d}", id, c.WriteFile(t, id, secret), uid))
	}
	config, err := os.ReadFile(c.config)
	if err != nil {
		t.Fatal(err)
	}
	c.WriteFile(t, "terrace.yaml", fmt.Sprintf("%snfs3: {listen: \"%s:%d\"}\ns3: {listen: \"%[2]s:%[4]d\", keys: [%[5]s]}\n",
		config, c.address, NFS3Port, S3Port, strings.Join(keys, ", ")))
}
