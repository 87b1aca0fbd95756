package s3gateway

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// code is one of S3's error codes, with its HTTP status.
type code struct {
	status int
	name   string
}

var (
	permanentRedirect      = code{301, "PermanentRedirect"}
	badDigest              = code{400, "BadDigest"}
	badSHA256              = code{400, "XAmzContentSHA256Mismatch"}
	incompleteBody         = code{400, "IncompleteBody"}
	invalidArgument        = code{400, "InvalidArgument"}
	invalidDigest          = code{400, "InvalidDigest"}
	invalidPart            = code{400, "InvalidPart"}
	invalidPartOrder       = code{400, "InvalidPartOrder"}
	invalidRequest         = code{400, "InvalidRequest"}
	invalidTag             = code{400, "InvalidTag"}
	keyTooLong             = code{400, "KeyTooLongError"}
	malformedAuthorization = code{400, "AuthorizationHeaderMalformed"}
	malformedPresigning    = code{400, "AuthorizationQueryParametersError"}
	malformedTrailer       = code{400, "MalformedTrailerError"}
	malformedXML           = code{400, "MalformedXML"}
	metadataTooLarge       = code{400, "MetadataTooLarge"}
	tooLarge               = code{400, "EntityTooLarge"}
	accessDenied           = code{403, "AccessDenied"}
	badSignature           = code{403, "SignatureDoesNotMatch"}
	invalidAccessKey       = code{403, "InvalidAccessKeyId"}
	tooSkewed              = code{403, "RequestTimeTooSkewed"}
	noSuchBucket           = code{404, "NoSuchBucket"}
	noSuchKey              = code{404, "NoSuchKey"}
	noSuchUpload           = code{404, "NoSuchUpload"}
	bucketExists           = code{409, "BucketAlreadyOwnedByYou"}
	operationAborted       = code{409, "OperationAborted"}
	preconditionFailed     = code{412, "PreconditionFailed"}
	invalidRange           = code{416, "InvalidRange"}
	internalError          = code{500, "InternalError"}
	notImplemented         = code{501, "NotImplemented"}
	slowDown               = code{503, "SlowDown"}
	unavailable            = code{503, "ServiceUnavailable"}

	// S3 has no codes for these.
	keyConflict = code{409, "KeyConflict"}
	storageFull = code{507, "InsufficientStorage"}
)

var (
	errNotModified     = code{304, "NotModified"}.because("the object is not modified")
	errNoSuchBucket    = noSuchBucket.because("no share has that name")
	errNoSuchKey       = noSuchKey.because("no object has the key")
	errNotAFile        = keyConflict.because("the key cannot be a file: a folder, a symlink or a special file has its name")
	errVersioning      = notImplemented.because("versioning is not supported")
	errMarkerWithBytes = invalidArgument.because("a key that ends in a slash is a folder, and cannot hold bytes")
	errChanged         = unavailable.because("the file was written while it was being read; try again")
)

// apiError is an error as a client is told it.
type apiError struct {
	code
	message string
}

func (e *apiError) Error() string { return e.name + ": " + e.message }

func (c code) because(format string, args ...any) error {
	return &apiError{c, fmt.Sprintf(format, args...)}
}

// causes has the codes for the errors of the layers below.
var causes = []struct {
	err error
	apiError
}{
	{namespace.ErrNotFound, apiError{noSuchKey, "no object has the key"}},
	{namespace.ErrStale, apiError{noSuchKey, "no object has the key"}},
	{namespace.ErrAccess, apiError{accessDenied, "the access key's user lacks the permission"}},
	{namespace.ErrNotOwner, apiError{accessDenied, "the access key's user is not the owner"}},
	{namespace.ErrNotDir, apiError{keyConflict, "the key cannot be a path: a part before a slash is not a folder"}},
	{namespace.ErrIsDir, apiError{keyConflict, "the key cannot be a file: a folder has its name"}},
	{namespace.ErrExists, apiError{keyConflict, "the key's name is taken by something that cannot be replaced"}},
	{namespace.ErrBadName, apiError{invalidArgument, "a part of the key is not a valid name"}},
	{namespace.ErrXattrTooBig, apiError{metadataTooLarge, "the file has too many tags"}},
	{nfs4.ErrPerm, apiError{invalidArgument, "a part of the key is a name that Terrace reserves"}},
	{nfs4.ErrAccess, apiError{accessDenied, "the access key's user lacks the permission"}},
	{nfs4.ErrNoSpc, apiError{storageFull, "no volume has room"}},
	{nfs4.ErrDQuot, apiError{storageFull, "the share's quota is used up"}},
	{nfs4.ErrFBig, apiError{tooLarge, "the object is too large for its volume"}},
	{nfs4.ErrShareDenied, apiError{operationAborted, "an NFS client has the file open, and denies that to others"}},
	{nfs4.ErrGrace, apiError{unavailable, "the server has just started, and waits for NFS clients to reclaim their files"}},
	{nfs4.ErrDelay, apiError{unavailable, "a volume, or a client that has the file, does not answer"}},
	{context.DeadlineExceeded, apiError{unavailable, "a source is slow to list a folder"}},
	{context.Canceled, apiError{unavailable, "the server is stopping"}},
}

// report returns what to tell a client of an error. It logs one that is not the client's doing.
func (r *request) report(err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	for _, c := range causes {
		if errors.Is(err, c.err) {
			return &c.apiError
		}
	}
	// Never the query or the headers, which hold the signature.
	r.gateway.log.Error("an S3 call failed", "method", r.Method, "path", r.URL.Path, "error", err)
	return &apiError{internalError, "the call failed; the log of the mds says why"}
}

func (r *request) fail(err error) {
	e := r.report(err)
	r.outcome = e.name
	if r.ContentLength != 0 { // net/http reads on into a refused body, which may never come
		_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(heartbeat))
	}
	if e.status == http.StatusNotModified {
		r.w.WriteHeader(e.status)
		return
	}
	document := struct {
		XMLName                 xml.Name `xml:"Error"`
		Code, Message, Resource string
		Bucket, Endpoint        string `xml:",omitempty"`
	}{Code: e.name, Message: e.message, Resource: r.URL.Path}
	if m, ok := errors.AsType[*misdirected](err); ok {
		document.Bucket, document.Endpoint = m.bucket, m.endpoint
		r.w.Header().Set("X-Amz-Bucket-Region", r.signer.region()) // or botocore asks for it without end
	}
	_ = r.replyWith(e.status, document) // strings always encode
}

func isNotFound(err error) bool { return errors.Is(err, namespace.ErrNotFound) }

// isEOF reports a reader's proper end. An error that wraps io.EOF is a lost connection.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // see above
