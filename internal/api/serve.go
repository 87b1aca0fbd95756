package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxHeader = 256 << 10
	// Parting is how long a server that is stopping gives the requests under way.
	Parting = 5 * time.Second
)

type stopKey struct{}

// Serve answers requests until ctx ends. It then takes no more, and ends those that outlast Parting.
func Serve(ctx context.Context, l net.Listener, handler http.Handler, log *slog.Logger) error {
	requests, cutShort := context.WithCancel(context.WithValue(context.WithoutCancel(ctx), stopKey{}, ctx))
	defer cutShort()
	var unused sync.Map // of net.Conn
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeader, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return requests },
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		// Shutdown would wait for a connection that was dialled in reserve, and has never been used.
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateNew {
				stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
				unused.Store(conn, stop)
			} else if stop, ok := unused.LoadAndDelete(conn); ok {
				stop.(func() bool)()
			}
		},
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	defer time.AfterFunc(Parting, cutShort).Stop()
	parting, cancel := context.WithTimeout(context.Background(), Parting+time.Second)
	defer cancel()
	if server.Shutdown(parting) != nil {
		_ = server.Close() // its listener is closed already
	}
	<-failed
	return nil
}

// endPolls has the requests that only wait end as soon as Serve is to stop. Their callers ask again.
func endPolls(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serving, ok := r.Context().Value(stopKey{}).(context.Context)
		if ok && (r.URL.Path == "/v1/wait" || r.URL.Path == "/v1/work/lease") {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(serving, cancel)()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}
