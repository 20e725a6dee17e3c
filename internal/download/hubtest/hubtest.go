// Package hubtest imitates the Hugging Face Hub on loopback, faults included.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const pageSize = 5

// Fault is what goes wrong with one response. The zero value is nothing.
type Fault struct {
	// CutAfter breaks the connection after that many bytes, if it is above zero.
	CutAfter             int
	IgnoreRange, Corrupt bool
	// Expire refuses the signed link, and all that were made before it.
	Expire bool
	// Status answers with that and Header instead.
	Status int
	Header http.Header
}

// Options describe a Hub.
type Options struct {
	Files map[string][]byte
	// Token, if set, is required as for a gated model.
	Token string
	// Fault is asked, one call at a time, about each request for a file's bytes. The count is per file, from 0.
	Fault func(name string, count int) Fault
}

// Hub serves shards from a second server behind signed links, as the real one does.
type Hub struct {
	// URL is the value for HF_ENDPOINT.
	URL string

	t       testing.TB
	opts    Options
	storage string

	mu        sync.Mutex
	counts    map[string]int
	signature int
	resolves  int
}

// New starts a Hub that ends with the test, and fails the test if the token reaches the storage.
func New(t testing.TB, opts Options) *Hub {
	h := &Hub{t: t, opts: opts, counts: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/models/moonshotai/Kimi-K3/tree/{revision}", h.gated(h.list))
	mux.HandleFunc("GET /moonshotai/Kimi-K3/resolve/{revision}/{name}", h.gated(h.resolve))
	mux.HandleFunc("GET /api/resolve-cache/{name}", h.gated(func(w http.ResponseWriter, r *http.Request) {
		h.serve(w, r, r.PathValue("name"))
	}))
	hub, storage := httptest.NewServer(mux), httptest.NewServer(http.HandlerFunc(h.store))
	t.Cleanup(hub.Close)
	t.Cleanup(storage.Close)
	h.URL, h.storage = hub.URL, storage.URL
	return h
}

// ReadDir returns the files directly in a folder, but for hidden ones.
func ReadDir(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(dir)
	files := map[string][]byte{}
	for _, entry := range entries {
		if name := entry.Name(); err == nil && !entry.IsDir() && name[0] != '.' {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// Resolves counts the requests that the real Hub rations.
func (h *Hub) Resolves() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.resolves
}

func (h *Hub) gated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if revision := r.PathValue("revision"); revision != "" && len(revision) != 40 {
			h.t.Errorf("revision %q is not pinned", revision)
		}
		if h.opts.Token != "" && r.Header.Get("Authorization") != "Bearer "+h.opts.Token {
			w.Header().Set("X-Error-Code", "GatedRepo")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func isLarge(name string) bool { return strings.HasSuffix(name, ".safetensors") }

func (h *Hub) list(w http.ResponseWriter, r *http.Request) {
	entries := []map[string]any{{"type": "directory", "path": "assets"}, {"type": "file", "path": "assets/logo.png"}}
	for _, name := range slices.Sorted(maps.Keys(h.opts.Files)) {
		entries = append(entries, map[string]any{"type": "file", "path": name})
	}
	first, _ := strconv.Atoi(r.FormValue("cursor"))
	if first+pageSize < len(entries) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%d>; rel="next"`, h.URL, r.URL.Path, first+pageSize))
	}
	page := entries[first:min(first+pageSize, len(entries))]
	for _, entry := range page {
		name := entry["path"].(string)
		data := h.opts.Files[name]
		blob := fmt.Appendf(nil, "blob %d\x00%s", len(data), data)
		if isLarge(name) {
			blob, entry["lfs"] = []byte("a pointer"), map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256(data)), "size": len(data)}
		}
		entry["size"], entry["oid"] = len(data), fmt.Sprintf("%x", sha1.Sum(blob))
	}
	_ = json.NewEncoder(w).Encode(page) // the client will notice
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.resolves++
	switch name := r.PathValue("name"); {
	case h.opts.Files[name] == nil:
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	case isLarge(name):
		http.Redirect(w, r, fmt.Sprintf("%s/%s?signature=secret%d", h.storage, name, h.signature), http.StatusFound)
	default:
		http.Redirect(w, r, "/api/resolve-cache/"+name, http.StatusTemporaryRedirect)
	}
}

func (h *Hub) store(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		h.t.Error("the token was sent to the storage")
	}
	h.serve(w, r, r.URL.Path[1:])
}

func (h *Hub) fault(name, signature string) (fault Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if signature != "" && signature != fmt.Sprint("secret", h.signature) {
		return Fault{Status: http.StatusForbidden}
	}
	if h.opts.Fault != nil {
		fault = h.opts.Fault(name, h.counts[name])
	}
	if h.counts[name]++; fault.Expire && signature != "" {
		h.signature++
		fault.Status = http.StatusForbidden
	}
	return fault
}

func (h *Hub) serve(w http.ResponseWriter, r *http.Request, name string) {
	fault := h.fault(name, r.FormValue("signature"))
	if fault.Status != 0 {
		maps.Copy(w.Header(), fault.Header)
		w.WriteHeader(fault.Status)
		return
	}
	if fault.IgnoreRange {
		r.Header.Del("Range")
	}
	http.ServeContent(&faultyWriter{w, fault}, r, "", time.Time{}, bytes.NewReader(h.opts.Files[name]))
}

type faultyWriter struct {
	http.ResponseWriter
	fault Fault
}

func (w *faultyWriter) Write(p []byte) (int, error) {
	if w.fault.Corrupt && len(p) > 0 {
		p, w.fault.Corrupt = slices.Clone(p), false
		p[len(p)/2] ^= 1
	}
	if w.fault.CutAfter > 0 && len(p) >= w.fault.CutAfter {
		_, _ = w.ResponseWriter.Write(p[:w.fault.CutAfter])
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	w.fault.CutAfter -= len(p)
	return w.ResponseWriter.Write(p)
}
