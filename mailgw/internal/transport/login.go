package transport

import (
	"context"
	"fmt"

	"github.com/emersion/go-sasl"
)

// secret fetches the token or the password. It may run a command or ask an issuer, so it comes before the dial.
func (s Server) secret(ctx context.Context) (string, error) {
	source := s.Token
	if source == nil {
		source = s.Password
	}
	if s.Username == "" || source == nil {
		return "", nil
	}
	return source(ctx)
}

func (s Server) loginRefused(answer error) error {
	return fmt.Errorf("%w of %s (%w)", ErrLogin, s.Username, answer)
}

// xoauth2 is the SASL mechanism by which Google and Microsoft take OAuth tokens.
type xoauth2 struct{ username, token string }

var _ sasl.Client = xoauth2{}

func (x xoauth2) Start() (string, []byte, error) {
	return "XOAUTH2", []byte("user=" + x.username + "\x01auth=Bearer " + x.token + "\x01\x01"), nil
}

// Next acknowledges the only challenge there is, a failure's details, so that the server gives its verdict.
func (xoauth2) Next([]byte) ([]byte, error) { return []byte{}, nil }
