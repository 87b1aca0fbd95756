package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestForGroup(t *testing.T) {
	c := mustLoad(t, `
store: postgres://one/db
nfs: {listen: 0.0.0.0}
nfs3: {listen: 127.0.0.1}
groups:
- {name: main, address: 10.0.0.100}
- {name: east, address: ["fd00::1", 10.0.1.101], store: "postgres://two/db", ports: {api: 8000}}
shares: [{name: ai}, {name: team2, group: east}]`)
	const main = "/etc/terrace/state postgres://one/db 0.0.0.0:2049 [] 10.0.0.100:2050 http://10.0.0.100:7049 ai team2/east"
	for _, step := range []struct{ name, want string }{
		{"", main},
		{"east", "/etc/terrace/state/groups/east postgres://two/db 0.0.0.0:2049 [fd00::1 10.0.1.101] [fd00::1]:2050 http://[fd00::1]:8000 team2 ai/main"},
		{"main", main},
	} {
		var err error
		if c, err = c.ForGroup(step.name); err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintf("%s %s %s %v %s %s %s %s/%s", c.Data, string(c.Store), c.NFS.Listen, c.NFS.Addresses, c.NFS3.Listen, c.APIURL(),
			c.Shares[0].Name, c.Foreign[0].Name, c.Foreign[0].Group)
		if got != step.want || len(c.AllShares()) != 2 || c.S3.Listen != "" || c.TokenPath() != "/etc/terrace/state/admin.token" {
			t.Errorf("got  %s\nwant %s", got, step.want)
		}
	}
	for c, want := range map[*Config]string{c: `did you mean "east"?`, mustLoad(t, ""): "has no `groups`"} {
		if _, err := c.ForGroup("eats"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestGroupMistakes(t *testing.T) {
	const main = "store: postgres://h/db\ngroups:\n- {name: main, address: 10.0.0.1}\n"
	for text, want := range map[string]string{
		"groups: {name: main, address: 10.0.0.1}":                                         "add `store`",
		"store: postgres://h\ngroups: {name: east, address: 10.0.0.1}":                    `one group must be called "main"`,
		"store: postgres://h\ngroups: {name: main, address: ::1, store: 'postgres://g/'}": "top-level `store`",
		"groups: []":                     "groups: is empty",
		"shares: {name: a, group: east}": "list it in `groups`",

		main + "shares: {name: a, group: mian}":                  `t.yaml:4: shares.group: no group is called "mian"; did you mean "main"?`,
		main + "- {name: main, address: 10.0.0.2}":               "t.yaml:4: groups: an earlier group is also called",
		main + "- {name: East, address: 10.0.0.2}":               "not a valid name for a group",
		main + `- {name: 'a"; --', address: 10.0.0.2}`:           "not a valid name for a group",
		main + "- {name: ../a, address: 10.0.0.2}":               "not a valid name for a group",
		main + "- {name: b}":                                     `the key "address" is missing`,
		main + "- {name: b, address: []}":                        "is empty",
		main + "- {name: b, address: mds2}":                      "not an IP address",
		main + "- {name: b, address: 0.0.0.0}":                   "not an address that clients can connect to",
		main + "- {name: b, address: 10.0.0.1}":                  "its nfs would be at 10.0.0.1:2049, as is the nfs of main",
		main + "- {name: b, address: [10.0.0.2, 10.0.0.3]}":      "have nfs.listen name all",
		main + "- {name: b, address: 10.0.0.2, ports: {s3: 99}}": "s3, which is off",
		main + "api: {listen: '127.0.0.1:0'}":                    "port 0",
		main + "nfs: {addresses: [10.0.0.1]}":                    "list them in its `address`",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}
