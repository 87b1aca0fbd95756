package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

// mark is in every secret that a test chooses.
const mark = "MARKED"

const secretConfig = `
data: state
store: %q
failover: {hook: hook}
nfs: {listen: "127.0.0.1:0"}
api: {listen: %q}
s3: {listen: "127.0.0.1:0", keys: [{id: etl, secret_file: etl.secret, uid: 1, gid: 1}]}
backup: {to: bucket}
shares: [{name: ai}]
volumes:
  - {name: fast, url: fast, tier: nvme}
  - {name: bucket, url: "s3://bucket", endpoint: %q, region: x, tier: s3}
`

// transcript is all that commands have printed in one folder, with secrets in their environment.
type transcript struct {
	t   *testing.T
	dir string
	all strings.Builder
}

func (tr *transcript) write(name, text string) {
	check(tr.t, os.WriteFile(filepath.Join(tr.dir, name), []byte(text), 0o700))
}

func (tr *transcript) read(name string) string {
	text, err := os.ReadFile(filepath.Join(tr.dir, name))
	check(tr.t, err)
	return strings.TrimSpace(string(text))
}

func (tr *transcript) command(env string, args ...string) *exec.Cmd {
	cmd := exec.Command("mds", args...)
	cmd.Dir, cmd.Env = tr.dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + tr.dir, "GORACE=atexit_sleep_ms=0", "TERRACE_CONFIG=terrace.yaml", "PGPASSWORD=" + mark + "-pg",
		"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=" + mark + "-aws", "AWS_SESSION_TOKEN=" + mark + "-session", env,
	}
	return cmd
}

func (tr *transcript) run(env string, args ...string) string {
	out, _ := tr.command(env, args...).CombinedOutput() // most are meant to fail
	fmt.Fprintf(&tr.all, "%s\n", out)
	return string(out)
}

func (tr *transcript) expect(want, env string, args ...string) {
	tr.t.Helper()
	if out := tr.run(env, args...); !strings.Contains(out, want) {
		tr.t.Errorf("mds %q: no %q in:\n%s", args, want, out)
	}
}

func (tr *transcript) lacks(secrets ...string) {
	for line := range strings.Lines(tr.all.String()) {
		for _, secret := range secrets {
			if strings.Contains(line, secret) {
				tr.t.Errorf("%s is shown in: %s", secret, line)
			}
		}
	}
}

func TestMistakesDoNotQuoteSecrets(t *testing.T) {
	t.Parallel()
	tr := &transcript{t: t, dir: t.TempDir()}
	const base = "data: state\nshares: [{name: ai}]\n"
	const volume = "volumes: [{name: fast, url: fast, tier: nvme}]\n"
	for _, text := range []string{
		volume + "store: mysql://u:MARKED@127.0.0.1:1/x", volume + "stor: postgres://u:MARKED@127.0.0.1:1/x",
		volume + "store: \"postgres://u:MARKED@127.0.0.1:1/x", volume + "store: [postgres://u:MARKED@127.0.0.1:1/x]", volume + "store:postgres://u:MARKED@127.0.0.1:1/x",
		volume + "store: {url: 'postgres://u:MARKED@127.0.0.1:1/x'}", volume + "store: 'host=127.0.0.1 password=MARKED'",
		volume + "s3: {keys: [{id: a, secret: MARKED, uid: 1, gid: 1}]}", volume + "api: {token: MARKED}",
		volume + "api:\n  cert_file: c\n  key_file: |\n    -----BEGIN PRIVATE KEY-----\n    MARKED\n",
		"volumes: [{url: 's3://id:MARKED@bucket', tier: s3}]", "volumes: [{url: 's3://bucket?secret=MARKED', tier: s3}]",
		"volumes: [{url: 's3://bucket', endpoint: 'https://id:MARKED@127.0.0.1:1', tier: s3}]",
	} {
		tr.write("terrace.yaml", base+text)
		tr.expect("terrace.yaml:", "", "status")
	}
	tr.write("terrace.yaml", base+volume+"store: postgres://u:1/MARKED@127.0.0.1:1/x")
	tr.expect("not a valid PostgreSQL URL", "", "serve")
	tr.write("state/admin.token", mark)
	tr.write("terrace.yaml", base+volume)
	tr.expect("no user, password or query", "TERRACE_API=http://u:MARKED@127.0.0.1:1", "status")
	tr.expect("a character that no token has", "TERRACE_TOKEN=MARKED and more", "status")
	tr.expect("in place of the name of its file", "TERRACE_TOKEN_FILE=terrace-admin-MARKED", "status")
	tr.lacks(mark)
}

func TestARunningServerShowsNoSecret(t *testing.T) {
	t.Parallel()
	tr := &transcript{t: t, dir: t.TempDir()}
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer bucket.Close()
	store := strings.Replace(testenv.Postgres(t).URL("postgres"), "@", ":"+mark+"-store@", 1)
	address := fmt.Sprint("127.0.7.250:", testenv.FreePort(t, "127.0.7.250"))
	tr.write("terrace.yaml", fmt.Sprintf(secretConfig, store, address, bucket.URL))
	tr.write("etl.secret", mark+"-gateway")
	tr.write("hook", "#!/bin/sh\n{ echo hook \"$@\"; env; cat /proc/$PPID/cmdline; } >>hook.log\n")
	serve := tr.command("TERRACE_TOKEN="+mark+"-token", "serve", "--log-level", "debug", "--log-format", "json")
	mds := testenv.StartLogged(t, serve, filepath.Join(tr.dir, "log"))
	testenv.Eventually(t, "the bucket to fail", func() bool { return strings.Contains(tr.run("", "status"), "bucket is down") })

	secrets := []string{mark, tr.read("state/server.secret"), tr.read("state/admin.token"), tr.read("state/read-only.token")}
	rotated, err := tr.command("", "token", "rotate", "mover").Output()
	check(t, err)
	secrets = append(secrets, strings.TrimSpace(string(rotated)))
	tr.expect("holds credentials", "", "volume", "add", "s3://id:"+mark+"@other", "--tier", "s3")
	tr.expect("holds credentials", "", "adopt", "s3://id:"+mark+"@other", "/ai/x")
	tr.expect("refused the token", "TERRACE_TOKEN="+mark, "status")
	for _, line := range []string{"status --json", "volume list --json", "token list --json", "history --json", "check", "backup", "migrate bbolt"} {
		tr.run("", strings.Fields(line)...)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+tr.read("state/read-only.token"))
	metrics, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	check(t, err)
	defer metrics.Body.Close()
	_, err = io.Copy(&tr.all, metrics.Body)
	check(t, err)
	mds.Signal(syscall.SIGTERM)
	mds.Wait()

	tr.all.WriteString(tr.read("log") + tr.read("hook.log"))
	for _, want := range []string{"hook up", "Rotate a token", "terrace_volume_up", `"msg":"stopping"`} {
		if !strings.Contains(tr.all.String(), want) {
			t.Errorf("%q was not seen", want)
		}
	}
	tr.lacks(secrets...)
}
