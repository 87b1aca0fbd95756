package s3gateway

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// heartbeat is how often a client hears that a long call is still under way.
const heartbeat = 5 * time.Second

// keyText is a key in XML. encoding/xml would change the characters that XML cannot hold, and so
// name another object. Like S3, this leaves a parser to refuse them; clients then ask for encoding-type=url.
type keyText struct {
	XML string `xml:",innerxml"`
}

func xmlKey(key string) *keyText {
	out := make([]byte, 0, len(key))
	for _, c := range []byte(key) {
		if c < ' ' || strings.IndexByte("&<>", c) >= 0 {
			out = fmt.Appendf(out, "&#x%X;", c)
		} else {
			out = append(out, c)
		}
	}
	return &keyText{string(out)}
}

// xmlTime has whole seconds, so that it agrees with Last-Modified.
func xmlTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05") + ".000Z" }

func quote(etag string) string { return `"` + etag + `"` }

func (r *request) reply(document any) error { return r.replyWith(http.StatusOK, document) }

func (r *request) replyWith(status int, document any) error {
	text, err := xml.Marshal(document)
	if err != nil {
		return err
	}
	if !r.begun {
		r.w.Header().Set("Content-Length", strconv.Itoa(len(xml.Header)+len(text)))
		r.beginXML(status)
	}
	_ = r.send(text) // nobody is left to tell
	return nil
}

func (r *request) beginXML(status int) {
	r.begun = true
	r.w.Header().Set("Content-Type", "application/xml")
	r.w.WriteHeader(status)
	_, _ = io.WriteString(r.w, xml.Header) // it only fills a buffer
}

// send writes to the client, and gives up on one that takes nothing.
func (r *request) send(p []byte) error {
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(maxStall)) // it fails only if the write will
	_, err := r.w.Write(p)
	if err == nil {
		err = control.Flush()
	}
	_ = control.SetWriteDeadline(time.Time{})
	return err
}

// slowly runs work that may outlast a client's patience, and must not touch the response. As S3
// does, it answers 200 and sends blanks meanwhile; the result or the error follows in the body.
func (r *request) slowly(work func() error) error {
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(r.gateway.heartbeat):
			}
			if !r.begun {
				r.beginXML(http.StatusOK)
			}
			_ = r.send([]byte{' '}) // a client that has gone cancels the work
		}
	})
	defer beating.Wait()
	defer close(done)
	return work()
}
