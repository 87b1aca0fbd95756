package s3gateway

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	signingAlgorithm = "AWS4-HMAC-SHA256"
	amzTime          = "20060102T150405Z"
	// maxSkew and maxExpiry are S3's own.
	maxSkew   = 15 * time.Minute
	maxExpiry = 7 * 24 * time.Hour
)

// account is an access key.
type account struct {
	Key
	last atomic.Pointer[scopedKey] // deriving one costs more than the rest of a signature
	// calls has a token for each call that is being served.
	calls chan struct{}
	// uploads and parts count what it has unfinished, under the lock of uploads.
	uploads, parts int
}

type scopedKey struct {
	scope string
	key   []byte
}

// claim is what a request says about its signature.
type claim struct {
	credential, headers, signature string
	date, payload                  string
	// expiry is zero unless the request is a presigned URL.
	expiry time.Duration
}

// signer continues a request's signature over the chunks of its body.
type signer struct {
	key                   []byte
	date, scope, previous string
}

// verify checks the next signature in the chain, which covers lines.
func (s *signer) verify(signature, kind string, lines ...string) bool {
	text := kind + "\n" + s.date + "\n" + s.scope + "\n" + strings.Join(lines, "\n")
	s.previous = hex.EncodeToString(mac(s.key, text))
	return hmac.Equal([]byte(s.previous), []byte(signature))
}

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func hexSHA256(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// authenticate checks a request's Signature V4, and learns whose it is. Any region will do.
func (r *request) authenticate() error {
	c, err := readClaim(r.Header, r.query)
	if err != nil {
		return err
	}
	id, scope, _ := strings.Cut(c.credential, "/")
	at, err := time.Parse(amzTime, c.date)
	if err != nil {
		return accessDenied.because("X-Amz-Date is missing, or is not a time such as 20260131T120000Z")
	}
	if parts := strings.Split(scope, "/"); len(parts) != 4 || parts[0] != c.date[:8] || parts[2] != "s3" || parts[3] != "aws4_request" {
		return malformedAuthorization.because("the credential must be KEY/%s/REGION/s3/aws4_request", c.date[:8])
	}
	a := r.gateway.accounts[id]
	if a == nil {
		return invalidAccessKey.because("no such access key is configured")
	}
	canonical, err := r.canonical(c)
	if err != nil {
		return err
	}
	r.signer = signer{key: a.signingKey(scope), date: c.date, scope: scope}
	if !r.signer.verify(c.signature, signingAlgorithm, hexSHA256(canonical)) {
		return badSignature.because("the signature does not match; check the secret key")
	}
	r.account, r.payloadHash = a, c.payload
	return c.checkAge(time.Since(at))
}

func (c claim) checkAge(age time.Duration) error {
	switch {
	case c.expiry == 0 && age.Abs() > maxSkew:
		return tooSkewed.because("the request's time is %v from the server's", age.Abs().Round(time.Second))
	case c.expiry > 0 && age < -maxSkew:
		return accessDenied.because("the URL is not valid yet")
	case c.expiry > 0 && age > c.expiry:
		return accessDenied.because("Request has expired")
	}
	return nil
}

func (a *account) signingKey(scope string) []byte {
	if last := a.last.Load(); last != nil && last.scope == scope {
		return last.key
	}
	key := []byte("AWS4" + a.Secret)
	for part := range strings.SplitSeq(scope, "/") {
		key = mac(key, part)
	}
	a.last.Store(&scopedKey{scope, key})
	return key
}

func readClaim(h http.Header, query url.Values) (claim, error) {
	header, presigned := h.Get("Authorization"), query.Has("X-Amz-Algorithm")
	switch {
	case header != "" && presigned:
		return claim{}, invalidArgument.because("sign the headers or the URL, not both")
	case strings.HasPrefix(header, signingAlgorithm+" "):
		return headerClaim(h)
	case query.Get("X-Amz-Algorithm") == signingAlgorithm:
		return queryClaim(h, query)
	case header != "" || presigned || query.Has("AWSAccessKeyId"):
		return claim{}, invalidRequest.because("The authorization mechanism you have provided is not supported. Please use %s.", signingAlgorithm)
	}
	return claim{}, accessDenied.because("the request is not signed")
}

func headerClaim(h http.Header) (claim, error) {
	c := claim{date: h.Get("X-Amz-Date"), payload: h.Get("X-Amz-Content-Sha256")}
	if c.date == "" {
		if at, err := http.ParseTime(h.Get("Date")); err == nil {
			c.date = at.Format(amzTime)
		}
	}
	for field := range strings.SplitSeq(strings.TrimPrefix(h.Get("Authorization"), signingAlgorithm), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			c.credential = value
		case "SignedHeaders":
			c.headers = value
		case "Signature":
			c.signature = value
		}
	}
	switch {
	case c.credential == "" || c.headers == "" || c.signature == "":
		return c, malformedAuthorization.because("the Authorization header needs Credential, SignedHeaders and Signature")
	case c.payload == "":
		return c, invalidRequest.because("the header x-amz-content-sha256 is missing")
	}
	return c, nil
}

func queryClaim(h http.Header, query url.Values) (claim, error) {
	seconds, err := strconv.ParseUint(query.Get("X-Amz-Expires"), 10, 32)
	c := claim{
		credential: query.Get("X-Amz-Credential"), headers: query.Get("X-Amz-SignedHeaders"), signature: query.Get("X-Amz-Signature"),
		date: query.Get("X-Amz-Date"), expiry: time.Duration(seconds) * time.Second,
		payload: cmp.Or(query.Get("X-Amz-Content-Sha256"), h.Get("X-Amz-Content-Sha256"), unsignedPayload),
	}
	if err != nil || c.expiry == 0 || c.expiry > maxExpiry {
		return c, malformedPresigning.because("X-Amz-Expires must be from 1 to %.0f seconds", maxExpiry.Seconds())
	}
	return c, nil
}

// canonical returns the form of the request that is signed.
func (r *request) canonical(c claim) (string, error) {
	signed := strings.Split(c.headers, ";")
	if !slices.Contains(signed, "host") {
		return "", accessDenied.because("the header host is not signed")
	}
	for i, name := range signed {
		if i > 0 && name <= signed[i-1] || name != strings.ToLower(name) { // a name given many times would multiply its value in memory
			return "", malformedAuthorization.because("the signed headers must be in lower case and in order, each once")
		}
	}
	isSigned := func(name string) bool {
		_, found := slices.BinarySearch(signed, strings.ToLower(name))
		return found
	}
	// Otherwise the holder of a URL for an upload could turn it into a copy of any file.
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Amz-") && name != "X-Amz-Content-Sha256" && !isSigned(name) {
			return "", accessDenied.because("the header %s is not signed", strings.ToLower(name))
		}
	}
	lines := make([]string, 0, len(signed)+6)
	lines = append(lines, r.Method, escape(r.URL.Path, "/"), canonicalQuery(r.query))
	for _, name := range signed {
		lines = append(lines, name+":"+r.canonicalHeader(name))
	}
	return strings.Join(append(lines, "", c.headers, c.payload), "\n"), nil
}

func (r *request) canonicalHeader(name string) string {
	switch name { // net/http takes these out of the headers
	case "host":
		return r.Host
	case "transfer-encoding":
		return strings.Join(r.TransferEncoding, ",")
	}
	value := strings.Join(r.Header.Values(name), ",")
	for strings.Contains(value, "  ") {
		value = strings.ReplaceAll(value, "  ", " ")
	}
	return value
}

func canonicalQuery(query url.Values) string {
	var pairs []string
	for name, values := range query {
		for _, value := range values {
			if name != "X-Amz-Signature" {
				// NUL stands for "=" meanwhile, so that a name sorts before those that it starts.
				pairs = append(pairs, escape(name, "")+"\x00"+escape(value, ""))
			}
		}
	}
	slices.Sort(pairs)
	return strings.ReplaceAll(strings.Join(pairs, "&"), "\x00", "=")
}

// escape percent-encodes all but RFC 3986's unreserved characters, and those to keep.
func escape(text, keep string) string {
	const digits = "0123456789ABCDEF"
	out := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0 || strings.IndexByte(keep, c) >= 0 {
			out = append(out, c)
		} else {
			out = append(out, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(out)
}
