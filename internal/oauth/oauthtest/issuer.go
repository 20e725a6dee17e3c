// Package oauthtest is a strict OAuth issuer on loopback, whose user agrees to everything at once.
package oauthtest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// ClientID is the one application that the issuer knows.
const ClientID = "nightmail-test"

// Settings say how the issuer behaves.
type Settings struct {
	// Seconds is the life of an access token.
	Seconds int
	// Declines makes the user say no.
	Declines bool
	// Down makes every request fail.
	Down bool
	// KeepsRefreshToken answers a refresh as Google does, without a new refresh token.
	KeepsRefreshToken bool
}

// Issuer serves /device, /auth, /token and /introspect. Each refresh token works once.
type Issuer struct {
	URL string

	mu       sync.Mutex
	settings Settings
	username string
	// request is the browser's last, with the code that it got.
	request      url.Values
	polls        int
	refreshToken string
	refreshes    int
	accessTokens map[string]bool
}

// Start runs an issuer for one user until the test ends.
func Start(t testing.TB, username string, settings Settings) *Issuer {
	i := &Issuer{settings: settings, username: username, accessTokens: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(i.serve))
	t.Cleanup(server.Close)
	i.URL = server.URL
	return i
}

// Set changes the settings.
func (i *Issuer) Set(settings Settings) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.settings = settings
}

// Revoke ends the login.
func (i *Issuer) Revoke() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.refreshToken, i.accessTokens = "revoked", map[string]bool{}
}

// Refreshes counts the attempts to refresh.
func (i *Issuer) Refreshes() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.refreshes
}

type object = map[string]any

func refusal(code string) object { return object{"error": code} }

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	var answer object
	switch {
	case r.ParseForm() != nil || i.settings.Down:
		http.Error(w, "<html>a long page</html>", http.StatusServiceUnavailable)
		return
	case r.URL.Path == "/introspect":
		answer = object{"active": i.accessTokens[r.Form.Get("token")], "email": i.username}
	case r.Form.Get("client_id") != ClientID:
		answer = refusal("invalid_client")
	case r.URL.Path == "/auth":
		http.Redirect(w, r, i.authorize(r.Form), http.StatusFound)
		return
	case r.URL.Path == "/device":
		answer = object{"device_code": "device", "user_code": "WDJB-MJHT", "verification_uri": i.URL + "/code", "interval": 1, "expires_in": 600}
	default:
		answer = i.grant(r.PostForm)
	}
	w.Header().Set("Content-Type", "application/json")
	if answer["error"] != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	_ = json.NewEncoder(w).Encode(answer) // The client notices.
}

func (i *Issuer) authorize(request url.Values) string {
	i.request = request
	back := url.Values{"state": {request.Get("state")}, "error": {"access_denied"}}
	if !i.settings.Declines {
		request.Set("code", rand.Text())
		back = url.Values{"state": {request.Get("state")}, "code": {request.Get("code")}}
	}
	return request.Get("redirect_uri") + "/?" + back.Encode()
}

func (i *Issuer) grant(form url.Values) object {
	var good, refreshing bool
	switch form.Get("grant_type") {
	case "urn:ietf:params:oauth:grant-type:device_code":
		if i.polls++; i.polls == 1 {
			return refusal("authorization_pending")
		}
		good = form.Get("device_code") == "device"
	case "authorization_code":
		good = form.Get("code") == i.request.Get("code") && form.Get("redirect_uri") == i.request.Get("redirect_uri") &&
			oauth2.S256ChallengeFromVerifier(form.Get("code_verifier")) == i.request.Get("code_challenge")
	case "refresh_token":
		i.refreshes++
		good, refreshing = form.Get("refresh_token") == i.refreshToken, true
	}
	if !good {
		return refusal("invalid_grant")
	}
	access := rand.Text()
	i.accessTokens[access] = true
	answer := object{"access_token": access, "token_type": "Bearer", "expires_in": i.settings.Seconds}
	if !refreshing || !i.settings.KeepsRefreshToken {
		i.refreshToken = rand.Text()
		answer["refresh_token"] = i.refreshToken
	}
	return answer
}

var authPage = regexp.MustCompile(`http://127\.0\.0\.1:\d+/auth\S+`)

// Browser is a terminal's output that opens the issuer's page when it is shown.
type Browser func(page string)

func (b Browser) Write(shown []byte) (int, error) {
	if page := authPage.Find(shown); page != nil {
		go b(string(page))
	}
	return len(shown), nil
}

// Follow is a Browser on this computer.
func Follow(page string) {
	if response, err := http.Get(page); err == nil {
		response.Body.Close()
	}
}
