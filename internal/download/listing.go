package download

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"nightmail/expertstore"
)

const (
	maxPages     = 1000
	maxPageBytes = 16 << 20
)

// treeEntry is an element of the Hub's listing.
type treeEntry struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	OID  string `json:"oid"`
	LFS  *struct {
		OID  string `json:"oid"`
		Size int64  `json:"size"`
	} `json:"lfs"`
}

var (
	sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	sha1Pattern   = regexp.MustCompile(`^[0-9a-f]{40}$`)
	nextPattern   = regexp.MustCompile(`<([^>]*)>[^,<]*\brel="?next\b`)
)

// Files returns the Hub's listing of the pinned revision, or the pinned files if the server has no listing.
func (h *Hub) Files(ctx context.Context) ([]expertstore.File, error) {
	files, err := h.list(ctx)
	var r refusal
	if errors.As(err, &r) && r.code == "" && (r.status == http.StatusNotFound || r.status == http.StatusNotImplemented) {
		return h.pinned, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s at %s: %w", Repository, h.endpoint.Host, err)
	}
	return files, nil
}

func (h *Hub) list(ctx context.Context) (files []expertstore.File, err error) {
	page := h.endpoint.JoinPath("api/models", Repository, "tree", Revision)
	page.RawQuery = "recursive=true"
	seen := map[string]bool{}
	for range maxPages {
		var entries []treeEntry
		var next *url.URL
		if err := h.retry(ctx, func(a *attempt) (err error) {
			entries, next, err = h.page(a, page)
			return err
		}); err != nil {
			return nil, err
		}
		for _, e := range entries {
			if e.Type != "file" || strings.Contains(e.Path, "/") || seen[e.Path] {
				continue
			}
			f, err := h.fileOf(e)
			if err != nil {
				return nil, err
			}
			files, seen[e.Path] = append(files, f), true
		}
		if page = next; page == nil {
			return files, nil
		}
	}
	return nil, fmt.Errorf("it has more than %d pages", maxPages)
}

func (h *Hub) page(a *attempt, address *url.URL) (entries []treeEntry, next *url.URL, err error) {
	response, address, err := h.get(a.ctx, address, "")
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(a.body(response), maxPageBytes))
	if err != nil {
		return nil, nil, err
	}
	if err := json.Unmarshal(data, &entries); err != nil {
		err = fmt.Errorf("the answer is not a list of files (%w): check HF_ENDPOINT", err)
		if !strings.HasPrefix(string(data), "[") {
			err = permanent{err}
		}
		return nil, nil, err
	}
	if match := nextPattern.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ",")); match != nil {
		if next, err = address.Parse(match[1]); err != nil {
			return nil, nil, permanent{errors.New("the link to the next page is not an address")}
		}
		// A mirror may pass on the Hub's own link, and the listing must not leave the endpoint.
		if !h.isHub(next) {
			query := next.RawQuery
			next = address.JoinPath()
			next.RawQuery = query
		}
	}
	return entries, next, nil
}

// fileOf prefers the Hub's hash. A file without one takes the pinned hash, if its size is the pinned size.
func (h *Hub) fileOf(e treeEntry) (expertstore.File, error) {
	f := expertstore.File{Name: e.Path, Size: e.Size}
	if e.LFS != nil {
		if hash := strings.TrimPrefix(strings.ToLower(e.LFS.OID), "sha256:"); sha256Pattern.MatchString(hash) {
			f.SHA256 = hash
		}
		f.Size = max(e.LFS.Size, e.Size)
	} else if sha1Pattern.MatchString(e.OID) {
		f.GitSHA1 = e.OID
	}
	for _, pinned := range h.pinned {
		if f.SHA256+f.GitSHA1 == "" && pinned.Name == f.Name && pinned.Size == f.Size {
			f.SHA256 = pinned.SHA256
		}
	}
	if f.Size < 0 || f.SHA256+f.GitSHA1 == "" {
		return f, fmt.Errorf("it gives no size or hash for %q; if the model is gated, set HF_TOKEN", f.Name)
	}
	return f, nil
}
