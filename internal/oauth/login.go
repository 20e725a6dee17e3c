package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
)

const loginTimeout = 15 * time.Minute

// Person is whoever agrees to the login.
type Person struct {
	// Out shows them what to do.
	Out io.Writer
	// Paste, if set, waits for the address that their browser ended at. It serves a browser on another computer,
	// which the redirect to loopback does not reach.
	Paste func(context.Context) (string, error)
}

// Login has a person agree in their browser, and keeps the tokens.
func (a *Account) Login(ctx context.Context, person Person) error {
	if _, err := a.read(); err != nil {
		return err
	}
	config, err := a.config(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(withClient(ctx), loginTimeout)
	defer cancel()
	flow := a.byRedirect
	if a.DeviceURL != "" {
		flow = a.byDevice
	}
	token, err := flow(ctx, config, person)
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the login was not finished in time: run 'nightmail login' again")
	case err != nil:
		return explain(err)
	case token.RefreshToken == "":
		return errors.New("the issuer gave no refresh token, so the login would last minutes: add offline_access to oauth.scopes")
	}
	unlock, err := a.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return a.save(token)
}

// byDevice is RFC 8628.
func (a *Account) byDevice(ctx context.Context, config *oauth2.Config, person Person) (*oauth2.Token, error) {
	var options []oauth2.AuthCodeOption
	if config.ClientSecret != "" {
		options = append(options, oauth2.SetAuthURLParam("client_secret", config.ClientSecret))
	}
	device, err := config.DeviceAuth(ctx, options...)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(person.Out, "On any device, open this page, enter the code %s, and sign in as %s:\n\n  %s\n\n", device.UserCode, a.Username, device.VerificationURI)
	return config.DeviceAccessToken(ctx, device)
}

// byRedirect is RFC 8252, section 7.3, with PKCE (RFC 7636).
func (a *Account) byRedirect(ctx context.Context, config *oauth2.Config, person Person) (*oauth2.Token, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	back := redirect{state: rand.Text(), answers: make(chan url.Values, 1)}
	server := &http.Server{Handler: back, ReadHeaderTimeout: requestTimeout}
	go server.Serve(listener) //nolint:errcheck // It ends only when closed.
	defer server.Close()

	config.RedirectURL = "http://" + listener.Addr().String()
	verifier := oauth2.GenerateVerifier()
	// Google gives a refresh token only for offline access, and only when it asks for consent.
	page := config.AuthCodeURL(back.state, oauth2.S256ChallengeOption(verifier), oauth2.AccessTypeOffline, oauth2.ApprovalForce,
		oauth2.SetAuthURLParam("login_hint", a.Username))
	fmt.Fprintf(person.Out, "Open this page, and sign in as %s:\n\n  %s\n\n", a.Username, page)
	if person.Paste != nil {
		fmt.Fprintln(person.Out, "A browser on another computer ends at a page that does not load: paste its address here.")
		go back.takePasted(ctx, person)
	}
	select {
	case answer := <-back.answers:
		if answer.Has("error") {
			return nil, &oauth2.RetrieveError{ErrorCode: answer.Get("error"), ErrorDescription: answer.Get("error_description")}
		}
		return config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// redirect takes the browser's return. Only one that carries the state counts.
type redirect struct {
	state   string
	answers chan url.Values
}

func (r redirect) offer(answer url.Values) bool {
	if answer.Get("state") != r.state {
		return false
	}
	select {
	case r.answers <- answer:
	default:
	}
	return true
}

func (r redirect) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if r.offer(request.URL.Query()) {
		fmt.Fprintln(w, "You can close this page and go back to the terminal.")
	} else {
		http.Error(w, "This is not the login that nightmail is waiting for.", http.StatusBadRequest)
	}
}

func (r redirect) takePasted(ctx context.Context, person Person) {
	for {
		pasted, err := person.Paste(ctx)
		if err != nil {
			return
		}
		if address, err := url.Parse(pasted); err == nil && r.offer(address.Query()) {
			return
		}
		fmt.Fprintln(person.Out, "That is not it: copy the whole address, starting with http://127.0.0.1")
	}
}
