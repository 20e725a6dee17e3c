package expertstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"nightmail/expertstore/internal/layout"
)

// Pull downloads a checkpoint and verifies every file. One folder gets the plain files; several get a layout like
// that of Place. It keeps what the folders hold already, so after any interruption the same call goes on.
func Pull(ctx context.Context, remote Remote, dirs []string, opts PlaceOptions) error {
	p, err := newPuller(ctx, remote, dirs, opts)
	if err != nil {
		return err
	}
	defer p.release()
	if err := p.proveShards(ctx); err != nil {
		return err
	}
	if p.target == nil && p.finished() {
		if p.Approve != nil && !p.Approve(Plan{}) {
			return nil
		}
		return p.pullSmall(ctx)
	}
	if err := p.design(ctx); err != nil {
		return err
	}
	if approved, err := p.approve(p.target, p.work); !approved {
		return err
	}
	if err := p.pullSmall(ctx); err != nil {
		return err
	}
	return p.pullShards(ctx)
}

// StartPull downloads only what Open needs when it is given the Remote: the small files and the shards' headers.
// If the folders have those, it does not use the network.
func StartPull(ctx context.Context, remote Remote, dirs []string) error {
	s, err := open(ctx, dirs, Options{Remote: remote})
	if errors.Is(err, errIncomplete) {
		if err = startLayout(ctx, dirs, remote); err == nil {
			s, err = open(ctx, dirs, Options{Remote: remote})
		}
	}
	if err != nil {
		return err
	}
	return s.Close()
}

// finishPull completes the shards of a download that has been started.
func finishPull(ctx context.Context, remote Remote, dirs []string) error {
	if err := checkParents(dirs); err != nil {
		return err
	}
	p, err := newPuller(ctx, remote, dirs, PlaceOptions{})
	if err != nil {
		return err
	}
	defer p.release()
	if err := p.proveShards(ctx); err != nil || p.target == nil && p.finished() {
		return err
	}
	if p.target == nil {
		return noModelError(p.site)
	}
	return p.pullShards(ctx)
}

func startLayout(ctx context.Context, dirs []string, remote Remote) error {
	if err := checkParents(dirs); err != nil {
		return err
	}
	p, err := newPuller(ctx, remote, dirs, PlaceOptions{})
	if err != nil {
		return err
	}
	defer p.release()
	if err := p.design(ctx); err != nil {
		return err
	}
	return p.pullSmall(ctx)
}

// checkParents keeps work that no one watches from filling the place of a drive that is not mounted.
func checkParents(dirs []string) error {
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Dir(filepath.Clean(dir))); err != nil {
			return unreadableError(dir, err)
		}
	}
	return nil
}

type puller struct {
	*destination
	remote  Remote
	listing *release
	ledgers []*ledger // by folder
	work    work
	target  *layout.Layout // nil until there is one
}

func newPuller(ctx context.Context, remote Remote, dirs []string, opts PlaceOptions) (*puller, error) {
	d, err := claim(dirs, opts)
	if err != nil {
		return nil, err
	}
	p := &puller{destination: d, remote: remote, work: work{skip: map[string]bool{}}}
	if p.listing, err = listRelease(ctx, remote); err == nil {
		err = p.checkFolders()
	}
	if err != nil {
		d.release()
		return nil, err
	}
	for _, dir := range d.dirs {
		p.ledgers = append(p.ledgers, readLedger(dir))
	}
	for _, f := range p.listing.small {
		p.work.smallBytes += f.Size
	}
	for _, f := range p.listing.shards {
		p.work.shards = append(p.work.shards, layout.File{Name: f.Name, Size: f.Size})
	}
	if p.target != nil {
		p.work.shards = p.target.Shards
	}
	return p, nil
}

// checkFolders refuses folders that a download would spoil, and finds the layout to go on with.
func (p *puller) checkFolders() error {
	for _, name := range p.shardFiles() {
		if _, found := p.listing.find(name); !found {
			return otherModelError(p.site)
		}
		if p.Copies > 1 {
			return fmt.Errorf("%s is a plain file, which has no second copy: pull into empty folders, "+
				"or finish this download and then use 'nightmail model place'", name)
		}
	}
	if len(p.layouts) == 0 {
		return nil
	}
	l := p.layouts[0]
	var absent []error
	for _, drive := range l.AbsentDrives() {
		absent = append(absent, l.AbsentError(drive))
	}
	switch {
	case !p.listing.holds(l):
		return otherModelError(l)
	case len(absent) > 0:
		return errors.Join(absent...)
	case len(p.layouts) > 1:
		return fmt.Errorf("drives are being changed in %s: run the same 'nightmail model place' again to finish it", p.site)
	case !p.fills(l):
		return fmt.Errorf("%s was begun with other folders or copies (%d and %d): finish it with those, "+
			"then change them with 'nightmail model place'", l, len(l.Drives), l.Copies())
	}
	p.target = l
	return nil
}

// proveShards marks the shards that need nothing, hashing the plain ones that it has not seen before.
func (p *puller) proveShards(ctx context.Context) error {
	type candidate struct {
		file   File
		ledger *ledger
	}
	var unproven []candidate
	var total int64
	for _, f := range p.listing.shards {
		p.work.skip[f.Name] = p.sealedAs(f)
		for _, ledger := range p.ledgers {
			if ledger.proves(f.Name, f.SHA256) {
				p.work.skip[f.Name] = true
			} else if info, err := os.Stat(filepath.Join(ledger.dir, f.Name)); err == nil && info.Size() == f.Size {
				unproven, total = append(unproven, candidate{f, ledger}), total+f.Size
			}
		}
	}
	m := p.Progress.start("Checking", 0, total)
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(shardsAtOnce)
	for _, c := range unproven {
		group.Go(func() error {
			// A file that cannot be read is downloaded again.
			if hash, err := hashFile(ctx, filepath.Join(c.ledger.dir, c.file.Name), io.Discard, m); err == nil && hash == c.file.SHA256 {
				c.ledger.note(c.file.Name, hash)
				mu.Lock()
				defer mu.Unlock()
				p.work.skip[c.file.Name] = true
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (p *puller) sealedAs(f File) bool {
	if p.target == nil || p.target.Shard(f.Name) == nil {
		return false
	}
	shard := p.target.Shard(f.Name)
	_, problems := shard.Readable()
	return len(problems) == 0 && !slices.ContainsFunc(shard.Seals(), func(hash string) bool { return hash != f.SHA256 })
}

func (p *puller) finished() bool {
	return !slices.ContainsFunc(p.work.shards, func(f layout.File) bool { return !p.work.skip[f.Name] })
}

func (p *puller) design(ctx context.Context) (err error) {
	if p.target != nil {
		return nil
	}
	if p.target, err = p.destination.design(ctx, p.work, max(p.Copies, 1)); err == nil {
		p.target.Model = p.listing.model()
	}
	return err
}

// pullSmall gets the small files and then writes the manifests, so that a layout is never without them.
func (p *puller) pullSmall(ctx context.Context) error {
	var files []layout.File
	for _, f := range p.listing.small {
		data, err := p.readFile(f.Name)
		if err != nil || !f.matches(data) {
			if data, err = fetchSmall(ctx, p.remote, f); err != nil {
				return err
			}
		}
		file, err := p.writeSmall(f.Name, data)
		if err != nil {
			return err
		}
		files = append(files, file)
		if len(p.dirs) == 1 {
			p.ledgers[0].note(f.Name, file.SHA256)
		}
	}
	if p.target == nil {
		return nil
	}
	p.target.SetFiles(files)
	return p.target.Mend()
}

// unpacks reports whether the layout is only there to hold unfinished plain files.
func (p *puller) unpacks() bool { return len(p.dirs) == 1 && p.target.Sequence == 0 }

func (p *puller) pullShards(ctx context.Context) error {
	done, total := heldBytes(p.target, p.work.skip)
	t := newTransfer(p.remote.Fetch, p.Progress.start("Downloading", done, total))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(shardsAtOnce)
	for _, f := range p.work.shards {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			file, _ := p.listing.find(f.Name)
			return p.pullShard(ctx, t, file)
		})
	}
	if err := group.Wait(); err != nil || !p.unpacks() {
		return err
	}
	return p.target.Remove()
}

func (p *puller) pullShard(ctx context.Context, t *transfer, f File) error {
	shard := p.target.Shard(f.Name)
	if !p.work.skip[f.Name] {
		if err := t.download(ctx, shard, f); err != nil {
			return err
		}
	}
	if !p.unpacks() || !p.sealedAs(f) {
		return nil
	}
	if err := shard.MoveOut(); err != nil {
		return err
	}
	p.ledgers[0].note(f.Name, f.SHA256)
	return nil
}
