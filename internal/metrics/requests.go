package metrics

import "github.com/prometheus/client_golang/prometheus"

// Requests counts the requests of one gateway.
type Requests struct{ counts *prometheus.CounterVec }

// Count takes names from the gateway's own lists, never a client's words.
func (r Requests) Count(op, status string) { r.counts.WithLabelValues(op, status).Inc() }

// newRequests starts the alarming outcomes of the gateway's write at 0, as newNFS does and for its reason.
func newRequests(name, help, write string, alarming ...string) Requests {
	r := Requests{prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{"op", "status"})}
	for _, status := range alarming {
		r.counts.WithLabelValues(write, status)
	}
	return r
}

// Protocols has what an mds counts as it serves clients.
type Protocols struct {
	NFS      *NFS
	NFS3, S3 Requests
}

// NewProtocols returns counters that have seen nothing.
func NewProtocols() Protocols {
	return Protocols{
		NFS:  newNFS(),
		NFS3: newRequests("nfs3_requests_total", "Calls of the NFSv3 gateway, by procedure and by their status's number in RFC 1813.", "WRITE", "5", "28"),
		S3:   newRequests("s3_requests_total", "Calls of the S3 gateway, by name and by their error code, or OK.", "PutObject", "InternalError", "InsufficientStorage"),
	}
}
