package main

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/report"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"mover": main}) }

// guardOnly is an mds of which only the check of the token is reached.
type guardOnly struct{ api.MDS }

func (guardOnly) VolumeAdmin() api.VolumeAdmin    { return nil }
func (guardOnly) Groups() ([]report.Group, error) { return nil, nil }
func (guardOnly) Files() export.Source            { return nil }

type twoTokens struct{ api.Tokens }

func (twoTokens) Identify(token string) access.Role {
	return map[string]access.Role{"right": access.Mover, "reader": access.ReadOnly}[token]
}

func TestScripts(t *testing.T) {
	mds := httptest.NewServer(api.Handler(guardOnly{}, nil, api.Options{Tokens: twoTokens{}}))
	t.Cleanup(mds.Close)
	secure := httptest.NewTLSServer(mds.Config.Handler)
	t.Cleanup(secure.Close)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("MDS", mds.URL)
			env.Setenv("SECURE", secure.URL)
			return os.WriteFile(filepath.Join(env.WorkDir, "ca.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("ended with %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}
