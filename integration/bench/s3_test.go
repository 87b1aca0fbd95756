package bench

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/terracefs/terrace/internal/testenv"
)

const (
	s3Threads = 32
	s3Config  = "s3: {listen: \"127.0.0.1:%d\", keys: [{id: %s, secret_file: %q, uid: 1200, gid: 1200}]}\n"
)

var objectMiB = flag.Int("object", 256, "the size of a large S3 object, in MiB")

// s3Server is a server in a process of its own, with one bucket. Its client only signs and sends, so
// that the server has the CPU: bodies are not signed, and each server computes their MD5.
type s3Server struct {
	testenv.S3Server
	b      *testing.B
	name   string
	bucket string
	client *http.Client
}

func dialS3(b *testing.B, name, bucket string, at testenv.S3Server) *s3Server {
	return &s3Server{at, b, name, bucket, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: s3Threads}}}
}

func startMinIO(b *testing.B) *s3Server {
	b.Setenv("CI", "1") // no stand-in will do
	s := dialS3(b, "MinIO", "peer", testenv.S3(b))
	must(b, s.call(http.MethodPut, "", nil, 0, nil))
	return s
}

// startGateway also returns the id of the mds's process.
func startGateway(b *testing.B) (*s3Server, int) {
	dir, port := b.TempDir(), testenv.FreePort(b, "127.0.0.1")
	at := testenv.S3Server{Endpoint: fmt.Sprint("http://127.0.0.1:", port), AccessKey: "bench", SecretKey: "for the benchmark"}
	secret := filepath.Join(dir, "secret")
	must(b, os.WriteFile(secret, []byte(at.SecretKey), 0o600))
	_, _, _, pid := runMDSWith(b, fmt.Sprintf(s3Config, port, at.AccessKey, secret))
	return dialS3(b, "Terrace", "ai", at), pid
}

// call sends size bytes of body, and lets read, unless it is nil, check the answer.
func (s *s3Server) call(method, key string, body io.Reader, size int64, read func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(s.b.Context(), method, s.Endpoint+"/"+s.bucket+"/"+key, body)
	if err != nil {
		return err
	}
	req.ContentLength = size
	req.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	resp, err := s.client.Do(signer.SignV4(*req, s.AccessKey, s.SecretKey, "", "us-east-1"))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s: %s %s: %s: %s", s.name, method, key, resp.Status, text)
	}
	if read == nil {
		return nil
	}
	return read(resp.Body)
}

// objects is a load: count objects that each have so many numbered pieces.
type objects struct{ threads, count, pieces, pieceSize int }

func smallObjects() objects { return objects{s3Threads, *smallFiles, 1, smallSize} }
func largeObjects() objects { return objects{streams, streams, *objectMiB, streamChunk} }

// pieces makes an object's bytes as they are read.
type pieces struct {
	next, end int
	buf       []byte
	left      bytes.Reader
}

func (p *pieces) Read(into []byte) (int, error) {
	if p.left.Len() == 0 && p.next < p.end {
		p.left.Reset(numbered(p.buf, p.next))
		p.next++
	}
	return p.left.Read(into)
}

func (s *s3Server) put(o objects, batch int) {
	inParallel(s.b, o.threads, o.count, func(i int) error {
		var body io.Reader = &pieces{next: i, end: i + o.pieces, buf: make([]byte, o.pieceSize)}
		if o.pieces == 1 { // net/http then sends it with the headers
			body = bytes.NewReader(numbered(make([]byte, o.pieceSize), i))
		}
		return s.call(http.MethodPut, smallPath(batch, i), body, int64(o.pieces)*int64(o.pieceSize), nil)
	})
}

func (s *s3Server) get(o objects, batch int) {
	inParallel(s.b, o.threads, o.count, func(i int) error {
		return s.call(http.MethodGet, smallPath(batch, i), nil, 0, func(body io.Reader) (err error) {
			piece := make([]byte, o.pieceSize)
			for n := 0; n < o.pieces && err == nil; n++ {
				if _, err = io.ReadFull(body, piece); err == nil && !isNumbered(piece, i+n, o.pieceSize) {
					err = fmt.Errorf("%s: %s has the wrong bytes", s.name, smallPath(batch, i))
				}
			}
			return err
		})
	})
}

func (s *s3Server) puts(o objects) side {
	batch := 0
	return side{name: s.name, run: func() { s.put(o, batch) }, finish: func() {
		s.get(o, batch)
		inParallel(s.b, o.threads, o.count, func(i int) error { return s.call(http.MethodDelete, smallPath(batch, i), nil, 0, nil) })
		batch++
		awaitQuiet()
	}}
}

func (s *s3Server) gets(o objects) side {
	s.put(o, 0)
	return side{name: s.name, prepare: awaitQuiet, run: func() { s.get(o, 0) }}
}

func compareS3(b *testing.B, o objects, work func(*s3Server, objects) side) {
	gateway, _ := startGateway(b)
	r := row{work: work(gateway, o), peer: work(startMinIO(b), o), amount: float64(o.count), unit: "objects", target: 1}
	if o.pieceSize == streamChunk {
		r.amount, r.unit = float64(o.count*o.pieces), "MiB"
	}
	compare(b, r)
}

func BenchmarkS3SmallPut(b *testing.B) { compareS3(b, smallObjects(), (*s3Server).puts) }
func BenchmarkS3SmallGet(b *testing.B) { compareS3(b, smallObjects(), (*s3Server).gets) }
func BenchmarkS3LargePut(b *testing.B) { compareS3(b, largeObjects(), (*s3Server).puts) }
func BenchmarkS3LargeGet(b *testing.B) { compareS3(b, largeObjects(), (*s3Server).gets) }

// peakMiB returns the most memory that a process has had resident.
func peakMiB(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	return float64(number(strings.Fields(rest)[0])) / 1024
}

// BenchmarkS3UploadMemory has no peer: the peak should not grow with the object.
func BenchmarkS3UploadMemory(b *testing.B) {
	gateway, pid := startGateway(b)
	fmt.Printf("\nS3UploadMemory: the mds's peak is %.0f MiB at the start\n", peakMiB(b, pid))
	for batch, size := range []int{*objectMiB, 8 * *objectMiB} {
		o := objects{1, 1, size, streamChunk}
		gateway.put(o, batch)
		gateway.get(o, batch)
		fmt.Printf("  %.0f MiB after a PUT and a GET of %d MiB\n", peakMiB(b, pid), size)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peakMiB(b, pid), "peak-MiB")
}
