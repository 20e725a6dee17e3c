package mailstore

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"
)

const (
	minPasswordLength = 8
	maxPasswordBytes  = 1024

	hashMemoryKiB = 19 * 1024
	hashPasses    = 2
	saltBytes     = 16
	keyBytes      = 32
)

func hashPassword(password string) (string, error) {
	if utf8.RuneCountInString(password) < minPasswordLength {
		return "", fmt.Errorf("the password is too short: use %d characters or more", minPasswordLength)
	}
	if len(password) > maxPasswordBytes || strings.ContainsFunc(password, unicode.IsControl) {
		return "", fmt.Errorf("a mail client could not send that password: use one line of text, up to %d bytes", maxPasswordBytes)
	}
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	return hashWith(password, salt), nil
}

func hashWith(password string, salt []byte) string {
	// Keyboards differ in how they encode an accented letter.
	key := argon2.IDKey([]byte(norm.NFC.String(password)), salt, hashPasses, hashMemoryKiB, 1, keyBytes)
	encode := base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf("$argon2id$v=%d$m=%d,t=%d,p=1$%s$%s", argon2.Version, hashMemoryKiB, hashPasses, encode(salt), encode(key))
}

// HasPassword takes as long for the zero User as for a real one, so its timing does not tell who exists.
func (u User) HasPassword(password string) bool {
	var salt []byte
	if fields := strings.Split(u.hash, "$"); len(fields) == 6 {
		// A damaged salt simply fails the comparison.
		salt, _ = base64.RawStdEncoding.DecodeString(fields[4])
	}
	return subtle.ConstantTimeCompare([]byte(hashWith(password, salt)), []byte(u.hash)) == 1
}
