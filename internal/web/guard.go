package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard keeps out strangers, and the web pages that the owner's browser has open.
type guard struct {
	token string
	next  http.Handler
}

func (g guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch {
	// A page can point its own name at 127.0.0.1, and is then its own origin. It cannot know the token.
	case g.token == "" && !isLoopbackHost(r.Host):
		refuse(w, http.StatusForbidden, "without a token in [http], nightmail answers only to localhost and 127.0.0.1")
	case isCrossOrigin(r):
		refuse(w, http.StatusForbidden, "requests from other web pages are refused")
	case g.token != "" && !g.authorized(r):
		header.Set("WWW-Authenticate", `Basic realm="nightmail"`)
		refuse(w, http.StatusUnauthorized, "give the token of [http] as the API key or, in a browser, as the password")
	default:
		g.next.ServeHTTP(w, r)
	}
}

func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

// isCrossOrigin trusts what browsers say of a request; other clients say nothing. Following a link is allowed.
func isCrossOrigin(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin, err := url.Parse(r.Header.Get("Origin"))
		return err != nil || (*origin != url.URL{} && !strings.EqualFold(origin.Host, r.Host))
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
}

func (g guard) authorized(r *http.Request) bool {
	_, given, ok := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); !ok && strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(token)
	}
	// Hashing hides the token's length as well.
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(g.token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// refuse answers in the form that OpenAI's clients show to their users.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"error": map[string]string{"message": message, "type": "permission_error"}})
}
