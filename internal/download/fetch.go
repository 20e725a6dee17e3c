package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"nightmail/expertstore"
)

// maxSkip is the most that is thrown away to reach a range, when the server sends the file from its start.
const maxSkip = 16 << 20

// Fetch writes a range of a file to w. A broken connection goes on from the byte where it broke.
func (h *Hub) Fetch(ctx context.Context, file expertstore.File, offset, length int64, w io.Writer) error {
	r := &rangeFetch{hub: h, file: file, start: offset, at: offset, end: offset + length, out: w}
	err := h.cache.read(ctx, file, offset, length, r)
	if r.at < r.end && !errors.As(err, new(permanent)) {
		err = h.retry(ctx, r.attempt)
	}
	if err != nil {
		return fmt.Errorf("downloading %s: %w", file.Name, err)
	}
	return nil
}

type rangeFetch struct {
	hub            *Hub
	file           expertstore.File
	start, at, end int64
	out            io.Writer
}

// Write passes bytes on, and marks a failure to store them as final.
func (r *rangeFetch) Write(p []byte) (int, error) {
	n, err := r.out.Write(p)
	if r.at += int64(n); err != nil {
		err = permanent{err}
	}
	return n, err
}

func (r *rangeFetch) attempt(a *attempt) error {
	response, err := r.request(a.ctx)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	first, last, err := r.bounds(response)
	if err != nil {
		return err
	}
	body, before := a.body(response), r.at
	if _, err = io.CopyN(io.Discard, body, r.at-first); err == nil {
		_, err = io.CopyN(r, body, min(last+1, r.end)-r.at)
	}
	a.gained = r.at > before
	switch {
	case errors.As(err, new(permanent)):
		return err
	case r.at == r.end:
		return nil
	case err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the connection was cut")
	}
	return err
}

// request uses the file's signed link for as long as that works.
func (r *rangeFetch) request(ctx context.Context) (*http.Response, error) {
	h, byteRange := r.hub, fmt.Sprintf("bytes=%d-%d", r.at, r.end-1)
	h.mu.Lock()
	link := h.links[r.file.Name]
	h.mu.Unlock()
	if link != nil {
		response, _, err := h.get(ctx, link, byteRange)
		if err == nil || errors.As(err, new(throttled)) {
			return response, err
		}
	}
	address := h.endpoint.JoinPath(Repository, "resolve", Revision, url.PathEscape(r.file.Name))
	response, link, err := h.get(ctx, address, byteRange)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.links[r.file.Name] = link; link == address {
		delete(h.links, r.file.Name)
	}
	return response, err
}

// bounds returns the first and last byte of the file that a response holds, once sure that they include the next.
func (r *rangeFetch) bounds(response *http.Response) (first, last int64, err error) {
	size := r.file.Size
	if response.StatusCode == http.StatusPartialContent {
		var total string
		if _, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%s", &first, &last, &total); err != nil ||
			first < 0 || first > r.at || last < r.at {
			return 0, 0, errors.New("the server sent another range than the one asked for")
		}
		_, _ = fmt.Sscan(total, &size) // it may be "*"
	} else if last = size - 1; response.ContentLength >= 0 {
		size = response.ContentLength
	}
	if size != r.file.Size {
		return 0, 0, fmt.Errorf("the server sent a file of %d bytes, not %d", size, r.file.Size)
	}
	if r.start-first > maxSkip {
		return 0, 0, permanent{expertstore.ErrNoRanges}
	}
	return first, last, nil
}
