package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

func TestStopEndsPollsAndLetsOtherRequestsFinish(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	entered, release := make(chan struct{}), make(chan struct{})
	handler := endPolls(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		entered <- struct{}{}
		select {
		case <-release:
		case <-r.Context().Done():
		}
		fmt.Fprint(w, r.Context().Err())
	}))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- Serve(ctx, l, handler, slog.New(slog.DiscardHandler)) }()
	get := func(path string) <-chan string {
		answer := make(chan string, 1)
		go func() {
			resp, err := http.Get("http://" + l.Addr().String() + path)
			if err != nil {
				answer <- err.Error()
				return
			}
			defer resp.Body.Close()
			text, _ := io.ReadAll(resp.Body)
			answer <- string(text)
		}()
		<-entered
		return answer
	}
	unused, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer unused.Close()
	work, lease, wait := get("/v1/backup"), get("/v1/work/lease"), get("/v1/wait")

	stop()
	if got := <-lease + ", " + <-wait; got != "context canceled, context canceled" {
		t.Errorf("the polls ended with %s", got)
	}
	if _, err := unused.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the unused connection gave %v", err)
	}
	testenv.Eventually(t, "the port to close", func() bool {
		conn, err := net.Dial("tcp", l.Addr().String())
		return err != nil || conn.Close() != nil
	})
	close(release)
	if got := <-work; got != "<nil>" {
		t.Errorf("the request in flight ended with %s", got)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
