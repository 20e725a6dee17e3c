// Package download gets the model from the Hugging Face Hub, or from a mirror of it.
package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"nightmail/expertstore"
)

const (
	defaultEndpoint = "https://huggingface.co"
	maxRedirects    = 10
)

// Options are the settings of New. The zero value is the public Hub, without an account.
type Options struct {
	// Endpoint and Token are what HF_ENDPOINT and HF_TOKEN hold.
	Endpoint, Token string
	// Cache is the folder of Hugging Face's own client. Files that it has are read from there.
	Cache string
	// Pinned stands in for the listing of a mirror that has none. Nil is the release.
	Pinned []expertstore.File
	Logger *slog.Logger
	// Transport replaces the network in tests.
	Transport http.RoundTripper
}

// Hub is an expertstore.Remote for the pinned revision.
type Hub struct {
	endpoint  *url.URL
	token     string
	pinned    []expertstore.File
	cache     cache
	logger    *slog.Logger
	transport http.RoundTripper

	mu sync.Mutex
	// links are the signed addresses of files, kept because the Hub rations the requests that make them.
	links     map[string]*url.URL
	notBefore time.Time
	reached   bool // the server has answered at least once
	warnedAt  time.Time
}

// New checks the options, and does not use the network.
func New(opts Options) (*Hub, error) {
	endpoint, err := url.Parse(cmp.Or(strings.TrimSpace(opts.Endpoint), defaultEndpoint))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, fmt.Errorf("HF_ENDPOINT is not an address like %s", defaultEndpoint)
	}
	if endpoint.User != nil {
		return nil, errors.New("HF_ENDPOINT cannot hold a login: put a token in HF_TOKEN")
	}
	endpoint.Path = cmp.Or(endpoint.Path, "/")
	h := &Hub{
		endpoint: endpoint, token: strings.TrimSpace(opts.Token), pinned: opts.Pinned, transport: opts.Transport,
		logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), links: map[string]*url.URL{},
	}
	if strings.ContainsFunc(h.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("HF_TOKEN holds characters that no token has: copy it again")
	}
	h.cache.dir, h.cache.served = opts.Cache, map[string]int64{}
	if h.pinned == nil {
		h.pinned = Pinned()
	}
	if h.transport == nil {
		// HTTP/2 would put all ranges on one connection, which is what having several is meant to avoid.
		var protocols http.Protocols
		protocols.SetHTTP1(true)
		h.transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{}).DialContext, Protocols: &protocols,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second, ReadBufferSize: 64 << 10,
		}
	}
	return h, nil
}

// isHub reports whether an address is the endpoint's own, and so may see the token.
func (h *Hub) isHub(u *url.URL) bool {
	return u.Scheme == h.endpoint.Scheme && strings.EqualFold(u.Host, h.endpoint.Host)
}

// get follows redirects to a response with status 200 or 206. Its errors hold no address, since a signed one is a
// secret. It also returns the address that answered.
func (h *Hub) get(ctx context.Context, address *url.URL, byteRange string) (*http.Response, *url.URL, error) {
	for hop := range maxRedirects {
		response, err := h.send(ctx, address, byteRange)
		if err != nil {
			return nil, nil, err
		}
		if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
			return response, address, nil
		}
		_ = response.Body.Close() // nothing in it is of use
		location := response.Header.Get("Location")
		if response.StatusCode/100 != 3 || location == "" {
			return nil, nil, h.statusError(response, !h.isHub(address) || hop > 0 && address.RawQuery != "")
		}
		next, err := address.Parse(location)
		if err != nil || next.Scheme != "https" && next.Scheme != address.Scheme {
			return nil, nil, permanent{fmt.Errorf("%s redirects to an address that is not safe", address.Host)}
		}
		address = next
	}
	return nil, nil, permanent{fmt.Errorf("%s redirects in a circle", address.Host)}
}

func (h *Hub) send(ctx context.Context, address *url.URL, byteRange string) (*http.Response, error) {
	request := (&http.Request{Method: http.MethodGet, URL: address, Header: http.Header{}}).WithContext(ctx)
	request.Header.Set("User-Agent", "nightmail")
	request.Header.Set("Accept-Encoding", "identity")
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
	}
	if h.token != "" && h.isHub(address) {
		request.Header.Set("Authorization", "Bearer "+h.token)
	}
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		return nil, connectionError(address.Host, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reached = true
	return response, nil
}

// refusal is an answer that asking again would not change.
type refusal struct {
	status int
	code   string // X-Error-Code
	advice string
}

func (r refusal) Error() string {
	return fmt.Sprintf("the server answered %d %s%s", r.status, http.StatusText(r.status), r.advice)
}

func (h *Hub) statusError(response *http.Response, signed bool) error {
	r := refusal{status: response.StatusCode, code: response.Header.Get("X-Error-Code")}
	switch {
	case r.status == http.StatusTooManyRequests:
		return throttled{r, waitOf(response.Header)}
	case r.status == http.StatusRequestTimeout || r.status >= 500 && r.status != http.StatusNotImplemented:
		return delayed{r, waitOf(response.Header)}
	case signed:
		return r // the link has probably expired, and the next attempt gets a new one
	case r.code == "GatedRepo":
		r.advice = fmt.Sprintf(": accept the model's terms at %s, and set HF_TOKEN to a token of that account", h.endpoint.JoinPath(Repository))
	case r.code == "RevisionNotFound":
		r.advice = fmt.Sprintf(": it lacks revision %s, so check HF_ENDPOINT or upgrade nightmail", Revision)
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		if r.advice = ": set HF_TOKEN to a Hugging Face token that may read " + Repository; h.token != "" {
			r.advice = ": HF_TOKEN is wrong, has expired, or may not read " + Repository
		}
	case r.status == http.StatusNotFound:
		r.advice = ": check HF_ENDPOINT"
	}
	return permanent{r}
}
