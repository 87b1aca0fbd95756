// Package keyname maps the parts of S3 keys, between their slashes, to file names and back.
//
// Most parts are their own names. One that cannot be is percent-encoded and given a "%" at its end. An object
// whose key is also a prefix leaves the name to the folder, and ends in "%file".
package keyname

import "strings"

const (
	escapedSuffix = "%"
	fileSuffix    = "%file"
)

var (
	encoder = strings.NewReplacer("%", "%25", "\x00", "%00")
	decoder = strings.NewReplacer("%25", "%", "%00", "\x00")
)

// Name returns the name for a part. It may be longer than a name can be.
func Name(part string) string {
	if part == "" || part == "." || part == ".." || strings.ContainsRune(part, 0) ||
		strings.HasSuffix(part, escapedSuffix) || strings.HasSuffix(part, fileSuffix) {
		return encoder.Replace(part) + escapedSuffix
	}
	return part
}

// Beside returns the name for the last part of a key whose Name belongs to a folder.
func Beside(part string) string { return encoder.Replace(part) + fileSuffix }

// Part undoes Name and Beside.
func Part(name string) string {
	for _, suffix := range [...]string{escapedSuffix, fileSuffix} {
		if encoded, ok := strings.CutSuffix(name, suffix); ok {
			return decoder.Replace(encoded)
		}
	}
	return name
}
