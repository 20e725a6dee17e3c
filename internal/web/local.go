package web

import (
	"net/http"
	"slices"
)

// LocalOnly keeps a handler for people at this computer, or behind an SSH tunnel to it. What a reverse proxy
// passes on comes from loopback too, so requests that say they were forwarded are refused.
func LocalOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forwarded := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Real-Ip"}, func(name string) bool {
			return r.Header.Get(name) != ""
		})
		if forwarded || !isLoopbackHost(r.RemoteAddr) || !isLoopbackHost(r.Host) {
			refuse(w, http.StatusForbidden, "the status page is shown only on nightmail's own computer: use localhost, or an SSH tunnel")
			return
		}
		next.ServeHTTP(w, r)
	})
}
