package groups_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestAccess(t *testing.T) {
	each(t, map[string]func(*site){"tokens hold on every group over TLS": tokensHoldEverywhere})
}

func tokensHoldEverywhere(s *site) {
	cert := filepath.Join(s.dir, "mds.crt")
	testenv.Certificate(s.t, cert, filepath.Join(s.dir, "mds.key"), 30*24*time.Hour, s.main.config().Groups[0].Addresses[0].String())
	s.text += "api: {cert_file: mds.crt, key_file: mds.key, ca_file: mds.crt}\n"
	s.main.start()
	s.edit("data: data", "data: another-machine")
	s.east.start()
	at := func(g *group, token string) *api.Client {
		credential, err := access.Fixed(token)
		s.must(err)
		client, err := api.Connect(g.config().APIURL(), credential, certs.Trust{CAFile: cert})
		s.must(err)
		return client
	}
	accepts := func(g *group, token string) bool {
		_, err := at(g, token).Shares(s.ctx())
		return err == nil
	}

	first := s.main.mds.Token
	_, err := at(s.east, first).Only("east").RotateToken(s.ctx(), access.Admin, "0")
	s.says(err, "main")
	second, err := at(s.east, first).RotateToken(s.ctx(), access.Admin, "0")
	s.must(err)
	inFile, err := os.ReadFile(s.east.config().TokenPath())
	if s.must(err); len(second.Warnings) > 0 || accepts(s.east, first) || accepts(s.main, first) || !accepts(s.east, string(inFile)) {
		s.t.Errorf("the rotation has not reached every group: %q", second.Warnings)
	}
	events, err := at(s.east, second.Token).History(s.ctx(), 1)
	if s.must(err); events[0].Action != "Rotate a token" || events[0].Role != "admin" || events[0].For == "" || events[0].User == "" {
		s.t.Errorf("main's history ends with %+v", events)
	}

	s.east.stop()
	third, err := at(s.main, second.Token).RotateToken(s.ctx(), access.Admin, "0")
	s.must(err)
	s.says(third.Warnings, "east")
	s.east.start()
	s.eventually("east to take the new token", func() bool { return accepts(s.east, third.Token) && !accepts(s.east, second.Token) })

	s.main.stop()
	s.edit("data: another-machine", "data: a-standby")
	s.main.start()
	if s.main.mds.Token != third.Token || accepts(s.main, second.Token) {
		s.t.Error("a takeover has changed the tokens")
	}
	events, err = at(s.main, third.Token).History(s.ctx(), 2)
	s.must(err)
	s.says(events, "Rotate a token")
}
