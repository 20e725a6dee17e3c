package web

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestGuards(t *testing.T) {
	const own = "127.0.0.1:8025"
	for name, c := range map[string]struct {
		token, method, host string
		headers             []string
		want                int
	}{
		"a script":                   {host: own, want: 200},
		"by name":                    {host: "LocalHost:8025", want: 200},
		"over IPv6":                  {host: "[::1]:8025", want: 200},
		"another host":               {host: "example.org:8025", want: 403},
		"a host that looks local":    {host: "127.0.0.1.example.org", want: 403},
		"its own page":               {host: own, headers: []string{"Origin", "http://" + own}, want: 200},
		"another origin":             {host: own, headers: []string{"Origin", "https://example.org"}, want: 403},
		"another port":               {host: own, headers: []string{"Origin", "http://127.0.0.1:3000"}, want: 403},
		"a sandboxed page":           {host: own, headers: []string{"Origin", "null"}, want: 403},
		"another site's image":       {method: "GET", host: own, headers: []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image"}, want: 403},
		"another site's link":        {method: "GET", host: own, headers: []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, want: 200},
		"another site's form":        {host: own, headers: []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"}, want: 403},
		"no token":                   {token: "secret", host: own, want: 401},
		"a wrong token":              {token: "secret", host: own, headers: []string{"Authorization", "Bearer secre"}, want: 401},
		"the token, by any name":     {token: "secret", host: "example.org", headers: []string{"Authorization", "bearer secret"}, want: 200},
		"the token as a password":    {token: "secret", host: own, headers: []string{"Authorization", "Basic bWU6c2VjcmV0"}, want: 200},
		"the token, from other page": {token: "secret", host: own, headers: []string{"Authorization", "Basic bWU6c2VjcmV0", "Origin", "https://example.org"}, want: 403},
	} {
		request := httptest.NewRequest(http.MethodPost, "/", nil)
		if request.Host = c.host; c.method != "" {
			request.Method = c.method
		}
		for i := 0; i < len(c.headers); i += 2 {
			request.Header.Set(c.headers[i], c.headers[i+1])
		}
		reached, response := false, httptest.NewRecorder()
		guard{c.token, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true })}.ServeHTTP(response, request)
		if response.Code != c.want || reached != (c.want == http.StatusOK) {
			t.Errorf("%s: status %d, reached %v; want %d", name, response.Code, reached, c.want)
		}
	}
}

func TestListenRefusesTheNetworkWithoutAToken(t *testing.T) {
	if _, err := Listen(":0", "", slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "token") {
		t.Errorf("got %v", err)
	}
}

func TestServeEndsOpenRequests(t *testing.T) {
	logger := slog.New(slog.DiscardHandler)
	server, err := Listen("127.0.0.1:0", "", logger)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Listen(strings.TrimPrefix(server.URL(), "http://"), "", logger); err == nil || !strings.Contains(err.Error(), "another port") {
		t.Errorf("a second listener on the port: %v", err)
	}
	server.Mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		_, _ = io.WriteString(w, "goodbye")
	})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error)
	go func() { served <- server.Serve(ctx) }()
	response, err := http.Get(server.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	stop()
	if body, err := io.ReadAll(response.Body); string(body) != "goodbye" || err != nil {
		t.Errorf("the request ended with %q, %v", body, err)
	}
	if err := <-served; err != nil {
		t.Error(err)
	}
}
