package download

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"nightmail/expertstore"
)

// CacheDir returns where Hugging Face's own client keeps its downloads, by its rules.
func CacheDir(getenv func(string) string) string {
	caches := cmp.Or(getenv("XDG_CACHE_HOME"), filepath.Join(getenv("HOME"), ".cache"))
	return cmp.Or(getenv("HF_HUB_CACHE"), filepath.Join(cmp.Or(getenv("HF_HOME"), filepath.Join(caches, "huggingface")), "hub"))
}

// cache reads blobs, which are named by their hash, from that client's folder.
type cache struct {
	dir    string
	mu     sync.Mutex
	served map[string]int64
}

// read copies as much of a range as the cache can give.
func (c *cache) read(ctx context.Context, file expertstore.File, offset, length int64, w io.Writer) error {
	if c.dir == "" || !sha256Pattern.MatchString(file.SHA256) {
		return nil
	}
	f, err := os.Open(filepath.Join(c.dir, "models--"+strings.ReplaceAll(Repository, "/", "--"), "blobs", file.SHA256))
	if err != nil {
		return nil
	}
	defer f.Close()
	if !c.take(file, length) || ctx.Err() != nil {
		return ctx.Err()
	}
	_, err = io.CopyBuffer(w, io.NewSectionReader(f, offset, length), make([]byte, 1<<20))
	return err
}

// take allows a file's size in all. Being asked for more means that what it gave had the wrong hash.
func (c *cache) take(file expertstore.File, length int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.served[file.SHA256] += length
	return c.served[file.SHA256] <= file.Size
}
