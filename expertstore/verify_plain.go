package expertstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"nightmail/expertstore/internal/disk"
)

type plainShard struct {
	listed
	copies []plainCopy
}

type plainCopy struct {
	path string
	home int
	size int64
	hash string
	err  error
}

// describes reports whether plain shards are of this release, and not merely of its shape.
func (r *release) describes(plain []*plainShard) bool {
	right, wrong := 0, 0
	for _, p := range plain {
		f, found := r.find(p.name)
		switch {
		case !found:
			return false
		case p.has(f.SHA256):
			right++
		case slices.ContainsFunc(p.copies, func(c plainCopy) bool { return c.size == f.Size }):
			wrong++
		}
	}
	return right > 0 && right >= wrong
}

func (p *plainShard) has(hash string) bool {
	return slices.ContainsFunc(p.copies, func(c plainCopy) bool { return c.err == nil && c.hash == hash })
}

// reference is what plain files are compared with.
type reference struct {
	*release
	// served is set if the release is the Remote's own listing, which outranks every record.
	served bool
	// unserved says why not.
	unserved error
}

func (v *verifier) reference(plain []*plainShard) reference {
	ref := reference{release: &release{}, unserved: errNotAsked}
	if known := newRelease(v.Known); known.describes(plain) {
		ref.release = known
	}
	if !v.Repair || len(plain) == 0 {
		return ref
	}
	r, err := v.listing()
	if err == nil && !r.describes(plain) {
		err = errors.New("the server has another model")
	}
	if err != nil {
		ref.unserved = fmt.Errorf("there is no sound copy, and %w", err)
		return ref
	}
	return reference{release: r, served: true}
}

// expect returns what a file should be. It has no hash if none is known.
func (v *verifier) expect(name string, ref reference) File {
	f, found := ref.find(name)
	if found && ref.served {
		return f
	}
	if recorded := v.site.recordedHash(name); recorded != "" {
		return File{Name: name, SHA256: recorded}
	}
	return f
}

func (v *verifier) judgePlain(ctx context.Context, plain []*plainShard, ref reference, seed maphash.Seed) error {
	probe, err := newStore(v.site, nil)
	if err != nil {
		return err
	}
	defer probe.Close()
	probe.catalog.seed = seed
	for _, p := range plain {
		want := v.expect(p.name, ref)
		if want.SHA256 == "" {
			want.SHA256 = v.judgeWithoutHash(ctx, &opener{Store: probe}, p)
		}
		if len(p.copies) == 0 && !p.optional {
			path := filepath.Join(v.site.dirs[0], p.name)
			p.copies = []plainCopy{{path: path, err: fmt.Errorf("%s is missing", path)}}
		}
		for i, c := range p.copies {
			if c.err == nil && c.hash == want.SHA256 {
				continue
			}
			v.found(cmp.Or(c.err, fmt.Errorf("%s is damaged: it does not match its hash", c.path)),
				v.repair(func() error { return v.replace(ctx, p, i, want, ref) }))
		}
	}
	return nil
}

// judgeWithoutHash fails the copies that are malformed, and returns the hash that most of the others have.
func (v *verifier) judgeWithoutHash(ctx context.Context, probe *opener, p *plainShard) string {
	votes, voters := map[string]int{}, 0
	for i := range p.copies {
		if c := &p.copies[i]; c.err == nil {
			if _, c.err = probe.inspectPlain(ctx, p.listed, c.home, c.path); c.err == nil {
				votes[c.hash], voters = votes[c.hash]+1, voters+1
			}
		}
	}
	for hash, count := range votes {
		if 2*count > voters {
			v.report.Unproven = append(v.report.Unproven, p.name)
			return hash
		}
	}
	for i := range p.copies {
		c := &p.copies[i]
		c.err = cmp.Or(c.err, fmt.Errorf("%s differs from another copy, and no hash tells which is right", c.path))
	}
	return ""
}

// replace writes one copy of a shard anew, leaving the old file until the new one is proven.
func (v *verifier) replace(ctx context.Context, p *plainShard, bad int, want File, ref reference) (err error) {
	good := slices.IndexFunc(p.copies, func(c plainCopy) bool { return c.err == nil && c.hash == want.SHA256 })
	if good < 0 && !ref.served {
		return ref.unserved
	}
	write := func(w io.Writer) (string, error) {
		if good >= 0 {
			return hashFile(ctx, p.copies[good].path, w, v.Progress.start("Copying "+p.name, 0, p.copies[good].size))
		}
		hash := sha256.New()
		err := v.Remote.Fetch(ctx, want, 0, want.Size, io.MultiWriter(w, hash, v.Progress.start("Downloading "+p.name, 0, want.Size)))
		return fmt.Sprintf("%x", hash.Sum(nil)), err
	}
	for range fetchAttempts {
		err = disk.Replace(p.copies[bad].path, 0o644, func(w io.Writer) error {
			if hash, err := write(w); err != nil || hash == want.SHA256 {
				return err
			}
			return errWrongHash
		})
		if err == nil {
			p.copies[bad].hash, p.copies[bad].size, p.copies[bad].err = want.SHA256, max(want.Size, p.copies[bad].size), nil
		}
		if !errors.Is(err, errWrongHash) {
			return err
		}
	}
	return wrongHashError(p.name)
}

// checkSmall compares the small files whose hashes are known.
func (v *verifier) checkSmall(ctx context.Context, ref reference) {
	needed := map[string]bool{}
	for _, f := range ref.small {
		// A download may well leave out the documents and the Python code.
		needed[f.Name] = filepath.Ext(f.Name) == ".json" || filepath.Ext(f.Name) == ".model"
	}
	for _, f := range v.site.smallFiles() {
		needed[f.Name] = true
	}
	for _, dir := range v.site.dirs {
		for name, entry := range readLedger(dir).Files {
			if isSmallFile(name, entry.Size) {
				needed[name] = true
			}
		}
	}
	if _, known := needed[configName]; !known {
		if _, err := v.site.readFile(configName); err != nil {
			v.found(err, errNotAsked)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if want := v.expect(name, ref); want.SHA256+want.GitSHA1 != "" {
			v.checkSmallFile(ctx, name, want, needed[name], ref)
		}
	}
}

func (v *verifier) checkSmallFile(ctx context.Context, name string, want File, needed bool, ref reference) {
	var good []byte
	bad, seen := map[string]error{}, false
	for home, dir := range v.site.dirs {
		path := filepath.Join(dir, name)
		data, err := readSmall(path)
		seen = seen || !errors.Is(err, fs.ErrNotExist)
		switch {
		case err == nil && want.matches(data):
			good = append([]byte{}, data...)
		case !errors.Is(err, fs.ErrNotExist):
			bad[path] = cmp.Or(err, fmt.Errorf("%s is damaged: it does not match its hash", path))
		case len(v.site.layouts) > 0 && slices.Contains(v.site.layouts[0].Homes, home):
			bad[path] = fmt.Errorf("%s is missing", path)
		}
	}
	if path := filepath.Join(v.site.dirs[0], name); !seen && needed && len(bad) == 0 {
		bad[path] = fmt.Errorf("%s is missing", path)
	}
	for path, problem := range bad {
		v.found(problem, v.repair(func() (err error) {
			if good == nil {
				if good, err = v.downloadSmall(ctx, name, want, ref); err != nil {
					return err
				}
			}
			return disk.WriteFile(path, good, 0o644)
		}))
	}
}

func (v *verifier) downloadSmall(ctx context.Context, name string, want File, ref reference) ([]byte, error) {
	r, err := ref.release, ref.unserved
	if len(v.site.layouts) > 0 {
		r, err = v.remoteFor(v.site.layouts[0])
	}
	if err != nil {
		return nil, err
	}
	f, found := r.find(name)
	if !found {
		return nil, errors.New("there is no sound copy, and the server has no such file")
	}
	data, err := fetchSmall(ctx, v.Remote, f)
	if err == nil && !want.matches(data) {
		return nil, errors.New("there is no sound copy, and the server has another version")
	}
	return data, err
}
