package s3gateway

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"strconv"
	"strings"
)

// maxTrailerLines allows a checksum, a signature, and the blank lines that clients put around them.
const maxTrailerLines = 8

var hashOfNothing = hexSHA256("")

// chunkReader decodes an aws-chunked body. It hands bytes on before their chunk's signature is
// checked, so that a chunk of any size takes no memory: nothing is to be trusted before io.EOF.
type chunkReader struct {
	in     *bufio.Reader
	signer *signer // nil if the chunks are not signed
	// trailerName is the trailer that was announced, if any. At io.EOF, trailer is its value.
	trailerName, trailer string

	left      int64 // of the current chunk
	signature string
	sum       hash.Hash
	err       error
}

func newChunkReader(in io.Reader, s *signer, trailerName string) *chunkReader {
	return &chunkReader{in: bufio.NewReader(in), signer: s, trailerName: trailerName, sum: sha256.New()}
}

func (c *chunkReader) Read(p []byte) (n int, err error) {
	if c.err == nil && c.left == 0 {
		c.err = c.begin()
	}
	if c.err != nil {
		return 0, c.err
	}
	n, err = c.in.Read(p[:min(int64(len(p)), c.left)])
	if c.signer != nil {
		c.sum.Write(p[:n])
	}
	if c.left -= int64(n); c.left == 0 {
		c.err = c.end()
	} else if err != nil {
		c.err = incompleteBody.because("the body ends within a chunk")
	}
	return n, c.err
}

func (c *chunkReader) line() (string, error) {
	line, err := c.in.ReadSlice('\n')
	return strings.TrimRight(string(line), "\r\n"), err
}

// begin reads a chunk's header. After the last chunk it returns io.EOF.
func (c *chunkReader) begin() error {
	line, err := c.line()
	digits, signature, _ := strings.Cut(line, ";chunk-signature=")
	size, bad := strconv.ParseUint(digits, 16, 63)
	if err != nil || bad != nil {
		return incompleteBody.because("a chunk of the body does not start with its size")
	}
	c.left, c.signature = int64(size), signature
	c.sum.Reset()
	if size > 0 {
		return nil
	}
	if err := c.verify(); err != nil {
		return err
	}
	return c.readTrailer()
}

func (c *chunkReader) end() error {
	if line, err := c.line(); err != nil || line != "" {
		return incompleteBody.because("a chunk of the body is not of the size that it gives")
	}
	return c.verify()
}

func (c *chunkReader) verify() error {
	if s := c.signer; s != nil && !s.verify(c.signature, signingAlgorithm+"-PAYLOAD", s.previous, hashOfNothing, hex.EncodeToString(c.sum.Sum(nil))) {
		return badSignature.because("the signature of a chunk of the body does not match")
	}
	return nil
}

func (c *chunkReader) readTrailer() error {
	var signature string
	for range maxTrailerLines {
		line, err := c.line()
		switch name, value, _ := strings.Cut(line, ":"); {
		case line == "":
		case name != "" && strings.EqualFold(name, c.trailerName):
			c.trailer = strings.TrimSpace(value)
		case strings.EqualFold(name, "x-amz-trailer-signature"):
			signature = strings.TrimSpace(value)
		default:
			return malformedTrailer.because("the body has a trailer that x-amz-trailer does not name")
		}
		if errors.Is(err, io.EOF) {
			return c.verifyTrailer(signature)
		} else if err != nil {
			break
		}
	}
	return malformedTrailer.because("the body does not end after its last chunk")
}

func (c *chunkReader) verifyTrailer(signature string) error {
	switch s := c.signer; {
	case c.trailerName == "":
	case c.trailer == "":
		return malformedTrailer.because("the trailer %s is missing", c.trailerName)
	case s != nil && !s.verify(signature, signingAlgorithm+"-TRAILER", s.previous, hexSHA256(c.trailerName+":"+c.trailer+"\n")):
		return badSignature.because("the signature of the trailer does not match")
	}
	return io.EOF
}
