package oauth

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"nightmail/internal/oauth/oauthtest"
)

const username = "bot@example.net"

var atThisComputer = Person{Out: oauthtest.Browser(oauthtest.Follow)}

// process gives an account as a newly started program has it.
func process(issuer *oauthtest.Issuer, dir string) *Account {
	return &Account{Username: username, Dir: dir, Issuer: Issuer{ClientID: oauthtest.ClientID, AuthURL: issuer.URL + "/auth", TokenURL: issuer.URL + "/token"}}
}

func loggedIn(t *testing.T, settings oauthtest.Settings) (*oauthtest.Issuer, *Account) {
	t.Helper()
	issuer := oauthtest.Start(t, username, settings)
	account := process(issuer, t.TempDir())
	wantError(t, account.CheckLoggedIn(), "nightmail login")
	if err := account.Login(t.Context(), atThisComputer); err != nil {
		t.Fatal(err)
	}
	return issuer, account
}

func wantToken(t *testing.T, account *Account) string {
	t.Helper()
	token, err := account.Token(t.Context())
	if token == "" || err != nil {
		t.Errorf("got token %q, %v", token, err)
	}
	return token
}

func tokenError(t *testing.T, account *Account) error {
	_, err := account.Token(t.Context())
	return err
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "<html>") {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestAFreshTokenIsReusedAndPrivate(t *testing.T) {
	issuer, account := loggedIn(t, oauthtest.Settings{Seconds: 3600})
	if wantToken(t, account) != wantToken(t, process(issuer, account.Dir)) || issuer.Refreshes() != 0 {
		t.Error("a good token was refreshed")
	}
	if info, err := os.Stat(account.path()); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestRefreshSurvivesRestartsAndRivals(t *testing.T) {
	for _, keeps := range []bool{false, true} {
		issuer, account := loggedIn(t, oauthtest.Settings{Seconds: 30, KeepsRefreshToken: keeps})
		var rivals sync.WaitGroup
		for range 3 {
			rivals.Go(func() { wantToken(t, process(issuer, account.Dir)) })
			rivals.Go(func() { wantToken(t, account) })
		}
		if rivals.Wait(); issuer.Refreshes() != 6 {
			t.Errorf("got %d refreshes", issuer.Refreshes())
		}
	}
}

func TestARotatedTokenOutlivesAFailedWrite(t *testing.T) {
	issuer, account := loggedIn(t, oauthtest.Settings{Seconds: 30})
	obstacle := account.path() + ".new"
	if err := os.Mkdir(obstacle, 0o700); err != nil {
		t.Fatal(err)
	}
	wantError(t, tokenError(t, account), "cannot keep")
	wantError(t, tokenError(t, account), "cannot keep")
	os.Remove(obstacle)
	wantToken(t, account)
	wantToken(t, process(issuer, account.Dir))
}

func TestAnOutageIsRetriedAndARevocationIsNot(t *testing.T) {
	issuer, serving := loggedIn(t, oauthtest.Settings{Seconds: 30})
	issuer.Set(oauthtest.Settings{Down: true})
	wantError(t, tokenError(t, serving), "503")
	issuer.Set(oauthtest.Settings{Seconds: 30})
	wantToken(t, serving)

	issuer.Revoke()
	for range 3 {
		wantError(t, tokenError(t, serving), "run 'nightmail login'")
	}
	if issuer.Refreshes() != 2 {
		t.Errorf("got %d refreshes", issuer.Refreshes())
	}
	if err := process(issuer, serving.Dir).Login(t.Context(), atThisComputer); err != nil {
		t.Fatal(err)
	}
	wantToken(t, serving)
}

func TestTokensStayWithTheirIssuerAndMailbox(t *testing.T) {
	issuer, account := loggedIn(t, oauthtest.Settings{Seconds: 30})
	for _, change := range []func(*Account){
		func(a *Account) { a.Username = "other@example.net" },
		func(a *Account) { a.ClientID = "other" },
		func(a *Account) { a.TokenURL += "/other" },
	} {
		other := process(issuer, account.Dir)
		change(other)
		wantError(t, tokenError(t, other), "not logged in")
	}
}

func TestANewerFileIsLeftAlone(t *testing.T) {
	const newer = `{"version": 2, "expiry": []}`
	_, account := loggedIn(t, oauthtest.Settings{})
	if err := os.WriteFile(account.path(), []byte(newer), 0o600); err != nil {
		t.Fatal(err)
	}
	wantError(t, tokenError(t, account), "newer nightmail")
	wantError(t, account.Login(t.Context(), atThisComputer), "newer nightmail")
	if kept, _ := os.ReadFile(account.path()); string(kept) != newer {
		t.Errorf("the file became %s", kept)
	}
}

func TestRedirectNeedsTheStateAndCanBePasted(t *testing.T) {
	account := process(oauthtest.Start(t, username, oauthtest.Settings{Seconds: 3600}), t.TempDir())
	pasted := make(chan string, 2)
	elsewhere := func(page string) {
		parsed, _ := url.Parse(page)
		oauthtest.Follow(parsed.Query().Get("redirect_uri") + "/?state=stale&code=stale")
		client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		if response, err := client.Get(page); err == nil {
			response.Body.Close()
			pasted <- "half an address"
			pasted <- response.Header.Get("Location")
		}
	}
	err := account.Login(t.Context(), Person{Out: oauthtest.Browser(elsewhere), Paste: func(context.Context) (string, error) { return <-pasted, nil }})
	if err != nil {
		t.Fatal(err)
	}
	wantToken(t, account)
}

func TestFailedLoginsNameTheCure(t *testing.T) {
	issuer := oauthtest.Start(t, username, oauthtest.Settings{Declines: true})
	account := process(issuer, t.TempDir())
	wantError(t, account.Login(t.Context(), atThisComputer), "agree in the browser")
	account.ClientID, account.DeviceURL = "mistyped", issuer.URL+"/device"
	wantError(t, account.Login(t.Context(), atThisComputer), "check oauth.client_id")
}
