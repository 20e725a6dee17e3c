// Package oauth gets and keeps the tokens with which the bot logs in to its mailbox.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"
)

const (
	requestTimeout = 30 * time.Second
	// margin keeps a token from expiring between here and the mail server.
	margin = 2 * time.Minute
	// grace lets a refresh finish while the program stops: its answer may hold the only valid refresh token.
	grace = 5 * time.Second
)

// Issuer describes the provider's OAuth service and our registration with it.
type Issuer struct {
	ClientID string
	// ClientSecret may be nil, or return nothing.
	ClientSecret func(context.Context) (string, error)
	// DeviceURL selects the device flow, and AuthURL otherwise the loopback redirect.
	DeviceURL, AuthURL, TokenURL string
	Scopes                       []string
}

// Account is one mailbox's login. Several processes may share its folder.
type Account struct {
	Issuer
	Username string
	// Dir holds the tokens.
	Dir string

	mu sync.Mutex
	// unsaved is newer than the file, which could not be written. It came from refreshing the token replaced.
	unsaved  *oauth2.Token
	replaced string
	// refused is a refresh token that the issuer has declared dead, and refusal what it said.
	refused string
	refusal error
}

// Token returns an access token that is good for a login now, refreshing it if need be.
func (a *Account) Token(ctx context.Context) (string, error) {
	unlock, err := a.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	// The file is read each time, so a new login takes effect without a restart.
	token, err := a.load()
	if err != nil {
		return "", err
	}
	onDisk := token.RefreshToken
	if a.unsaved != nil && a.replaced == onDisk {
		token = a.unsaved
	} else {
		a.unsaved = nil
	}
	if time.Until(token.Expiry) < margin {
		if token, err = a.refresh(ctx, token.RefreshToken); err != nil {
			return "", err
		}
		a.unsaved, a.replaced = token, onDisk
	}
	if a.unsaved != nil {
		if err := a.save(token); err != nil {
			return "", err
		}
		a.unsaved = nil
	}
	return token.AccessToken, nil
}

func (a *Account) refresh(ctx context.Context, refreshToken string) (*oauth2.Token, error) {
	if refreshToken == a.refused {
		return nil, a.refusal
	}
	config, err := a.config(ctx)
	if err != nil {
		return nil, err
	}
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()
	token, err := config.TokenSource(withClient(patient), &oauth2.Token{RefreshToken: refreshToken}).Token()
	if err == nil {
		return token, nil
	}
	var answer *oauth2.RetrieveError
	if errors.As(err, &answer) && (answer.ErrorCode == "invalid_grant" || answer.ErrorCode == "interaction_required") {
		a.refused, a.refusal = refreshToken, fmt.Errorf("the login of %s has expired or was revoked (%s): run 'nightmail login'", a.Username, said(answer))
		return nil, a.refusal
	}
	return nil, explain(err)
}

func (a *Account) config(ctx context.Context) (config *oauth2.Config, err error) {
	config = &oauth2.Config{ClientID: a.ClientID, Scopes: a.Scopes, Endpoint: oauth2.Endpoint{
		AuthURL: a.AuthURL, DeviceAuthURL: a.DeviceURL, TokenURL: a.TokenURL,
		// Left to guess, the library would send every refused request twice.
		AuthStyle: oauth2.AuthStyleInParams,
	}}
	if a.ClientSecret != nil {
		config.ClientSecret, err = a.ClientSecret(ctx)
	}
	return config, err
}

func withClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: requestTimeout})
}

// explain adds the cure to an issuer's error (RFC 6749, section 5.2), and leaves out any page that came with it.
func explain(err error) error {
	var answer *oauth2.RetrieveError
	if !errors.As(err, &answer) {
		return fmt.Errorf("cannot reach the OAuth issuer: %w", err)
	}
	cure := "try again later"
	switch answer.ErrorCode {
	case "invalid_client", "unauthorized_client", "invalid_request":
		cure = "check oauth.client_id and the client secret against the application that you registered"
	case "invalid_scope":
		cure = "check oauth.scopes"
	case "access_denied", "authorization_declined", "expired_token", "invalid_grant":
		cure = "run 'nightmail login' again, and agree in the browser"
	}
	return fmt.Errorf("the OAuth issuer refused (%s): %s", said(answer), cure)
}

func said(answer *oauth2.RetrieveError) string {
	if answer.ErrorCode == "" && answer.Response != nil {
		return answer.Response.Status
	}
	return fmt.Sprintf("%.300q", cmp.Or(answer.ErrorDescription, answer.ErrorCode))
}
