package download

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"nightmail/expertstore"
)

// script is a network that answers the n-th request, from 0, without a connection.
type script struct {
	answer   func(n int, r *http.Request) (*http.Response, error)
	requests []*http.Request
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	s.requests = append(s.requests, r)
	return s.answer(len(s.requests)-1, r)
}

func scripted(t *testing.T, opts Options, answer func(int, *http.Request) (*http.Response, error)) (*Hub, *script) {
	network := &script{answer: answer}
	opts.Endpoint, opts.Transport = "https://hub.example/mirror", network
	hub, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return hub, network
}

func respond(status int, body string, header ...string) (*http.Response, error) {
	response := &http.Response{StatusCode: status, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(strings.NewReader(body))}
	for pair := range slices.Chunk(header, 2) {
		response.Header.Set(pair[0], pair[1])
	}
	return response, nil
}

func fetchDigits(ctx context.Context, hub *Hub, offset, length int64) (string, error) {
	var got strings.Builder
	err := hub.Fetch(ctx, expertstore.File{Name: "digits", Size: 10}, offset, length, &got)
	return got.String(), err
}

const digits = "0123456789"

func TestWaitsAsLongAsTheServerAsks(t *testing.T) {
	for want, header := range map[time.Duration][]string{
		56 * time.Second: {"RateLimit", `"api";r=0;t=55`, "Retry-After", "1"},
		7 * time.Second:  {"RateLimit", `"api";r=10;t=55`, "Retry-After", "7"},
		2 * time.Minute:  {"Retry-After", "Sat, 01 Jan 2000 00:02:00 GMT"},
		maxWait:          {"Retry-After", "999999999"},
	} {
		synctest.Test(t, func(t *testing.T) {
			hub, _ := scripted(t, Options{}, func(n int, _ *http.Request) (*http.Response, error) {
				if n == 0 {
					return respond(http.StatusTooManyRequests, "", header...)
				}
				return respond(http.StatusOK, digits)
			})
			start := time.Now()
			if got, err := fetchDigits(t.Context(), hub, 2, 3); got != "234" || err != nil || time.Since(start) != want {
				t.Errorf("got %q, %v after %v; want %v", got, err, time.Since(start), want)
			}
		})
	}
}

type silence struct{ ctx context.Context }

func (s silence) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, network := scripted(t, Options{}, func(n int, r *http.Request) (*http.Response, error) {
			if n == 0 {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			if n == 1 {
				response, _ := respond(http.StatusPartialContent, "", "Content-Range", "bytes 1-9/10")
				response.Body = io.NopCloser(io.MultiReader(strings.NewReader("123"), silence{r.Context()}))
				return response, nil
			}
			return respond(http.StatusPartialContent, digits[4:], "Content-Range", "bytes 4-9/*")
		})
		got, err := fetchDigits(t.Context(), hub, 1, 9)
		if got != digits[1:] || err != nil || network.requests[2].Header.Get("Range") != "bytes=4-9" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestOnlyANetworkThatOnceWorkedIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Minute)
		hub, _ := scripted(t, Options{}, func(int, *http.Request) (*http.Response, error) {
			if time.Now().Before(back) {
				return nil, &net.OpError{Op: "dial", Err: syscall.ENETUNREACH}
			}
			return respond(http.StatusOK, digits)
		})
		_, err := fetchDigits(t.Context(), hub, 0, 10)
		wantError(t, err, "digits", "cannot reach hub.example")
		time.Sleep(time.Minute)
		for range 2 {
			if got, err := fetchDigits(t.Context(), hub, 0, 10); got != digits || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
			back = time.Now().Add(20 * time.Minute)
		}
	})
}

func TestBadAnswersGiveNoBytesAndNameTheFile(t *testing.T) {
	for want, answer := range map[string]struct {
		status int
		header []string
	}{
		"another range":     {http.StatusPartialContent, []string{"Content-Range", "bytes 5-9/10"}},
		"11 bytes":          {http.StatusPartialContent, []string{"Content-Range", "bytes 2-4/11"}},
		"503":               {http.StatusServiceUnavailable, nil},
		"429":               {http.StatusTooManyRequests, nil},
		"HF_TOKEN is wrong": {http.StatusUnauthorized, nil},
		Revision:            {http.StatusNotFound, []string{"X-Error-Code", "RevisionNotFound"}},
		"in a circle":       {http.StatusFound, []string{"Location", "again"}},
		"not safe":          {http.StatusFound, []string{"Location", "http://cdn.example/?secret"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			hub, _ := scripted(t, Options{Token: "hf_secret"}, func(int, *http.Request) (*http.Response, error) {
				return respond(answer.status, digits, answer.header...)
			})
			got, err := fetchDigits(t.Context(), hub, 2, 3)
			if wantError(t, err, "digits", want); got != "" {
				t.Errorf("%s: got %q", want, got)
			}
		})
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestWhatRetryingCannotCureIsNotRetried(t *testing.T) {
	hub, network := scripted(t, Options{}, func(int, *http.Request) (*http.Response, error) { return respond(http.StatusOK, digits) })
	full := hub.Fetch(t.Context(), expertstore.File{Name: "digits", Size: 10}, 0, 10, fullDisk{})
	far := hub.Fetch(t.Context(), expertstore.File{Name: "shard", Size: 17e9}, 16e9, 10, io.Discard)
	if !errors.Is(full, syscall.ENOSPC) || !errors.Is(far, expertstore.ErrNoRanges) || len(network.requests) != 2 {
		t.Errorf("got %v and %v in %d requests", full, far, len(network.requests))
	}
}

func TestTheTokenStaysWithTheEndpoint(t *testing.T) {
	hub, network := scripted(t, Options{Token: "hf_secret"}, func(n int, _ *http.Request) (*http.Response, error) {
		if hops := []string{"/moved", "https://cdn.hub.example/x", "https://hub.example:8443/x"}; n < len(hops) {
			return respond(http.StatusFound, "", "Location", hops[n])
		}
		return respond(http.StatusOK, digits)
	})
	if _, err := fetchDigits(t.Context(), hub, 0, 10); err != nil {
		t.Fatal(err)
	}
	for n, r := range network.requests {
		if sent := r.Header.Get("Authorization") != ""; sent != (n < 2) {
			t.Errorf("%s: sent %v", r.URL, sent)
		}
	}
	if got, want := network.requests[0].URL.Path, "/mirror/moonshotai/Kimi-K3/resolve/"+Revision+"/digits"; got != want {
		t.Errorf("asked for %s", got)
	}
}

func TestTheListingOutranksThePinnedHashes(t *testing.T) {
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	opts := Options{Pinned: []expertstore.File{{Name: "one", Size: 1, SHA256: a}, {Name: "two", Size: 2, SHA256: a}}}
	hub, network := scripted(t, opts, func(n int, _ *http.Request) (*http.Response, error) {
		switch n {
		case 0:
			return respond(http.StatusOK, `[{"type": "file", "path": "one", "size": 1, "lfs": {"oid": "`+b+`", "size": 1}}]`,
				"Link", `<https://elsewhere.example/tree?cursor=2>; rel="next"`)
		case 1:
			return respond(http.StatusOK, `[{"type": "file", "path": "two", "size": 2, "lfs": {"oid": "****", "size": 2}}]`)
		case 2:
			return respond(http.StatusNotFound, "")
		}
		return respond(http.StatusOK, "<html>Sign in to the Wi-Fi</html>")
	})
	files, err := hub.Files(t.Context())
	if want := []expertstore.File{{Name: "one", Size: 1, SHA256: b}, opts.Pinned[1]}; err != nil || !slices.Equal(files, want) {
		t.Errorf("got %v, %v", files, err)
	}
	if next := network.requests[1].URL; next.Host != "hub.example" || next.RawQuery != "cursor=2" {
		t.Errorf("went on to %s", next)
	}
	if files, err := hub.Files(t.Context()); err != nil || !slices.Equal(files, opts.Pinned) {
		t.Errorf("without a listing: %v, %v", files, err)
	}
	_, err = hub.Files(t.Context())
	wantError(t, err, "not a list of files", "HF_ENDPOINT")
}

func TestThePinnedFilesAreTheRelease(t *testing.T) {
	var shards, bytes int64
	for _, f := range Pinned() {
		if !sha256Pattern.MatchString(f.SHA256) || f.Size <= 0 {
			t.Errorf("%+v", f)
		}
		if strings.HasSuffix(f.Name, ".safetensors") {
			shards, bytes = shards+1, bytes+f.Size
		}
	}
	if shards != 96 || bytes != 1_560_936_091_448 {
		t.Errorf("%d shards of %d bytes", shards, bytes)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for _, endpoint := range []string{"hub.example", "ftp://hub.example", "https://me:secret@hub.example"} {
		_, err := New(Options{Endpoint: endpoint})
		wantError(t, err, "HF_ENDPOINT")
	}
	_, err := New(Options{Token: "hf_secret\r\nX: y"})
	wantError(t, err, "HF_TOKEN")
}
