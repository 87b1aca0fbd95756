package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

const lateBody = "objectives: {name: late, copies: 2}"

// stoppingServer has had SIGTERM while a request was under way, and waits for that request's body.
func stoppingServer(t *testing.T, ip string) (*testenv.Process, *bufio.ReadWriter) {
	t.Parallel()
	dir, address := t.TempDir(), fmt.Sprint(ip, ":", testenv.FreePort(t, ip))
	for name, text := range map[string]string{"terrace.yaml": fmt.Sprintf(testConfig, address), "objectives.yaml": "objectives: []"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := func(name string) *exec.Cmd {
		cmd := exec.Command("mds", name, "--config", "terrace.yaml")
		cmd.Dir, cmd.Env = dir, []string{"GORACE=atexit_sleep_ms=0"}
		return cmd
	}
	mds := testenv.Start(t, command("serve"))
	testenv.Eventually(t, "the mds to answer", func() bool { return mds.Exited() || command("status").Run() == nil })
	token, _ := os.ReadFile(filepath.Join(dir, "state/admin.token"))
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "PUT /v1/objectives HTTP/1.1\r\nHost: mds\r\nAuthorization: Bearer %s\r\nContent-Type: application/yaml\r\n"+
		"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", strings.TrimSpace(string(token)), len(lateBody))
	request := bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	if line, _ := request.ReadString('\n'); !strings.Contains(line, "100 Continue") {
		t.Fatalf("got %q", line)
	}
	mds.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "the port to close", func() bool {
		conn, err := net.Dial("tcp", address)
		return err != nil || conn.Close() != nil
	})
	return mds, request
}

func TestRequestInFlightOutlastsSIGTERM(t *testing.T) {
	mds, request := stoppingServer(t, "127.0.9.1")
	fmt.Fprint(request, lateBody)
	_ = request.Flush() // the answer tells
	if answer, _ := io.ReadAll(request); !strings.Contains(string(answer), `"objectives":["late"]`) || mds.Wait() != 0 {
		t.Errorf("got the exit status %d, after %s", mds.Wait(), answer)
	}
}

func TestSecondSignalEndsAtOnce(t *testing.T) {
	mds, _ := stoppingServer(t, "127.0.9.2")
	if mds.Signal(syscall.SIGTERM); mds.Wait() != -1 {
		t.Errorf("it went on to exit with the status %d", mds.Wait())
	}
}
