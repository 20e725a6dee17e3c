package expertstore

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"nightmail/expertstore/internal/layout"
	"nightmail/expertstore/internal/safetensors"
)

// Remote is where a checkpoint is downloaded from. Any goroutine may use it. It retries what is worth retrying,
// and its errors name the file.
type Remote interface {
	// Files lists the checkpoint.
	Files(ctx context.Context) ([]File, error)
	// Fetch writes a range of a file to w, in order, and stops at the first error of w.
	Fetch(ctx context.Context, file File, offset, length int64, w io.Writer) error
}

// ErrNoRanges is the error of a Remote that could serve a range only by sending all that comes before it.
var ErrNoRanges = errors.New("the server ignores ranges")

// File describes a file of a checkpoint. A shard needs SHA256; any other file needs either hash.
type File struct {
	Name string
	Size int64
	// SHA256 is in lower-case hexadecimal, and so is GitSHA1, the hash of the file as a git blob.
	SHA256, GitSHA1 string
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (f File) matches(data []byte) bool {
	if f.SHA256 != "" {
		return hashOf(data) == f.SHA256
	}
	blob := sha1.New()
	fmt.Fprintf(blob, "blob %d\x00", len(data))
	blob.Write(data)
	return fmt.Sprintf("%x", blob.Sum(nil)) == f.GitSHA1
}

// isSmallFile reports whether a file that is not a shard goes along with the shards.
func isSmallFile(name string, size int64) bool {
	return safetensors.IsFileName(name) && name[0] != '.' && !strings.HasSuffix(name, ".safetensors") && size <= maxSmallBytes
}

// release is a checkpoint as a Remote lists it.
type release struct {
	shards, small []File // by name
}

func newRelease(files []File) *release {
	r := &release{}
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b File) int { return strings.Compare(a.Name, b.Name) }) {
		if shardName.MatchString(f.Name) {
			r.shards = append(r.shards, f)
		} else if isSmallFile(f.Name, f.Size) {
			r.small = append(r.small, f)
		}
	}
	return r
}

func listRelease(ctx context.Context, remote Remote) (*release, error) {
	files, err := remote.Files(ctx)
	if err != nil {
		return nil, err
	}
	r := newRelease(files)
	if len(r.shards) == 0 {
		return nil, errors.New("the server lists no shards for the model")
	}
	var names []string
	for _, f := range r.shards {
		if names = append(names, f.Name); f.SHA256 == "" || f.Size <= 0 {
			return nil, fmt.Errorf("the server gives no size or SHA-256 for %s, so it could not be verified", f.Name)
		}
	}
	for _, want := range impliedShards(names) {
		if _, found := r.find(want.name); !found && !want.optional {
			return nil, fmt.Errorf("the server's list of files lacks %s", want.name)
		}
	}
	return r, nil
}

func (r *release) find(name string) (File, bool) {
	for _, list := range [][]File{r.shards, r.small} {
		if at := slices.IndexFunc(list, func(f File) bool { return f.Name == name }); at >= 0 {
			return list[at], true
		}
	}
	return File{}, false
}

// model identifies the layouts that are downloaded from the release.
func (r *release) model() string { return hashOf(fmt.Append(nil, r.shards))[:32] }

// holds reports whether a layout is of this release, and not merely of its shape.
func (r *release) holds(l *layout.Layout) bool {
	votes := 0
	for _, own := range l.Shards {
		f, found := r.find(own.Name)
		if !found || f.Size != own.Size {
			return false
		}
		if shard := l.Shard(own.Name); slices.Contains(shard.Seals(), f.SHA256) {
			votes++
		} else if shard.Sealed() != "" {
			votes--
		}
	}
	return votes > 0 || l.Model == r.model()
}

func otherModelError(where fmt.Stringer) error {
	return fmt.Errorf("%s holds another model than the one on the server: give other folders", where)
}

// fetchAttempts is how often a file is downloaded before a wrong hash is taken to be the server's.
const fetchAttempts = 4

func wrongHashError(name string) error {
	return fmt.Errorf("%s had the wrong hash in %d downloads: the server or the connection damages it", name, fetchAttempts)
}

func fetchSmall(ctx context.Context, remote Remote, f File) ([]byte, error) {
	for range fetchAttempts {
		data := bytes.NewBuffer(make([]byte, 0, f.Size))
		if err := remote.Fetch(ctx, f, 0, f.Size, data); err != nil {
			return nil, err
		}
		if f.matches(data.Bytes()) {
			return data.Bytes(), nil
		}
	}
	return nil, wrongHashError(f.Name)
}
