package authenticity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-msgauth/dkim"

	"nightmail/mailgw/internal/message"
)

const (
	maxSignatures = 5
	lookupTimeout = 10 * time.Second
)

// verifyDKIM looks up keys only for signatures that could vouch for the sender.
func (c Checker) verifyDKIM(ctx context.Context, m *message.Message) error {
	domain := m.From.Domain()
	if m.Header.Get("dkim-signature") == "" {
		return errors.New("the mail has no DKIM signature")
	}
	if c.LookupTXT == nil || m.Raw == nil {
		return errors.New("its DKIM signature was not checked")
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	signatures, err := dkim.VerifyWithOptions(bytes.NewReader(m.Raw), &dkim.VerifyOptions{
		MaxVerifications: maxSignatures,
		LookupTXT: func(name string) ([]string, error) {
			if !aligned(name, domain) {
				return nil, errors.New("another domain's key")
			}
			return c.LookupTXT(ctx, name)
		},
	})
	if err != nil && !errors.Is(err, dkim.ErrTooManySignatures) {
		return errors.New("the mail is too damaged for DKIM")
	}
	failure := fmt.Errorf("the mail has no DKIM signature of %s", domain)
	for _, signature := range signatures {
		switch {
		case !aligned(signature.Domain, domain):
		case signature.Err == nil && covers(signature.HeaderKeys, m.Header):
			return nil
		case errors.Is(failure, ErrTemporary):
		case dkim.IsTempFail(signature.Err):
			failure = ErrTemporary
		case signature.Err == nil:
			failure = errors.New("its DKIM signature leaves out the subject or the recipients")
		default:
			failure = fmt.Errorf("its DKIM signature fails (%s)", printable(signature.Err.Error()))
		}
	}
	return failure
}

// covers guards against a signed mail sent again with a command or a recipient added (RFC 6376, 8.15).
func covers(signed []string, header message.Header) bool {
	for _, name := range []string{"subject", "to", "cc"} {
		others := slices.DeleteFunc(slices.Clone(signed), func(key string) bool { return strings.EqualFold(key, name) })
		if len(header.All(name)) > len(signed)-len(others) {
			return false
		}
	}
	return true
}
