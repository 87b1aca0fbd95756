package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base32"
	"fmt"
)

// derive makes a token. Tokens are not stored, so a change here would end every one that has been given out.
func derive(secret string, role Role, serial int64) string {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "terrace token %s %d", role, serial)
	return fmt.Sprintf("terrace-%s-%s", role, base32.StdEncoding.EncodeToString(mac.Sum(nil)[:20]))
}

// ServerToken is what the servers that have a secret show each other. The secret itself is never sent.
func ServerToken(secret string) string { return derive(secret, Server, 0) }

// digest stands for a token. All have one length, so comparing them hides a token's too.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

func (d digest) equals(other digest) bool { return subtle.ConstantTimeCompare(d[:], other[:]) == 1 }
