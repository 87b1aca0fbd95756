package yamlfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/lexer"
	"golang.org/x/text/encoding/unicode"
)

// ReadFile reads a file for Parse. It stops just past MaxSize, so that Parse refuses a huge file
// without its having been loaded.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Decode turns a file, however an editor saved it, into UTF-8 with plain line ends.
func Decode(data []byte) (string, error) {
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return "", fmt.Errorf("not valid UTF-16 (%w); save the file as UTF-8", err)
		}
	}
	text := strings.TrimLeft(string(data), "\ufeff")
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

// utf16Order detects UTF-16 as YAML 1.2, section 5.2 does: by its mark, or by a zero byte in the
// first character.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.BigEndian, false
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	default:
		return unicode.BigEndian, bytes.HasPrefix(data, []byte{0xfe, 0xff}) || data[0] == 0 && data[1] != 0
	}
}

// checkLines reports the characters that the YAML parser would misread or explain badly.
func (d *document) checkLines() {
	for i, line := range d.lines {
		if text := lineProblem(line); text != "" {
			d.failLine(i+1, text)
		}
	}
}

func lineProblem(line string) string {
	content := strings.TrimLeft(line, " \t\u00a0")
	indent := line[:len(line)-len(content)]
	switch {
	case strings.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' }):
		return "holds a control character; save the file as UTF-8 text"
	case content == "" || content[0] == '#':
		return ""
	case !utf8.ValidString(line):
		return "is not valid UTF-8; save the file as UTF-8"
	case strings.Contains(indent, "\t"):
		return "is indented with a tab; YAML needs spaces"
	case strings.Contains(indent, "\u00a0"), strings.Contains(content, ":\u00a0"), strings.HasPrefix(content, "-\u00a0"):
		return "holds a no-break space, as text copied from a web page may; use plain spaces"
	}
	return ""
}

var escape = regexp.MustCompile(`\\(x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U00(0[[:xdigit:]]|10)[[:xdigit:]]{4}|.)`)

// checkEscapes reports a bad escape in double quotes. The lexer takes any letters after \x, \u and \U
// for digits, so it is shown those as an escape that it refuses.
func (d *document) checkEscapes(text string) {
	if !strings.Contains(text, `\`) {
		return
	}
	text = escape.ReplaceAllStringFunc(text, func(e string) string {
		if e == `\x` || e == `\u` || e == `\U` {
			return `\q`
		}
		return e
	})
	if t := lexer.Tokenize(text).InvalidToken(); t != nil && strings.Contains(t.Error, "unknown escape") {
		d.failLine(t.Position.Line, "holds a backslash that starts no valid escape; put the value in single quotes")
	}
}

// blankComments empties the lines that hold only white space or a comment, whose tabs would
// otherwise upset the parser.
func blankComments(lines []string) string {
	var b strings.Builder
	for _, line := range lines {
		if content := strings.TrimLeft(line, " \t\u00a0"); content != "" && content[0] != '#' {
			b.WriteString(strings.TrimRight(line, " \t"))
		}
		b.WriteByte('\n')
	}
	return b.String()
}
