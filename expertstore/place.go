package expertstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"nightmail/expertstore/internal/layout"
)

// shardsAtOnce lets one shard be hashed while others are written.
const shardsAtOnce = 3

// Place stripes the checkpoint in sources across dirs, in proportion to their speed and within their free space.
// After an interruption, the same call goes on from where it stopped.
//
// A source that is not among dirs is never changed. If the sources are drives of a layout, its other drives may be
// among dirs, which is how drives are added and retired: each shard is then replaced once its new copy is proven.
func Place(ctx context.Context, sources, dirs []string, opts PlaceOptions) error {
	d, err := claim(dirs, opts)
	if err != nil {
		return err
	}
	defer d.release()
	source, err := openSource(ctx, sources, d)
	if err != nil {
		return err
	}
	defer source.Close()

	p := &placement{destination: d, source: source}
	if err := p.prepare(ctx); err != nil {
		return err
	}
	if approved, err := d.approve(p.target, p.work); !approved {
		return err
	}
	return p.run(ctx)
}

func openSource(ctx context.Context, sources []string, d *destination) (*Store, error) {
	given, err := survey(sources)
	if err != nil {
		return nil, err
	}
	if len(given.layouts) > 0 {
		sources = slices.Concat(sources, d.dirs)
	}
	if len(d.shardFiles()) > 0 {
		return nil, fmt.Errorf("there are plain shards in %s: give folders of their own to the layout, "+
			"which may be on the same drives", d.site)
	}
	return open(ctx, sources, Options{})
}

type placement struct {
	*destination
	source *Store
	work   work
	small  []string
	target *layout.Layout
}

// prepare finds the layout to go on with, or designs one.
func (p *placement) prepare(ctx context.Context) (err error) {
	model, sequence, copies := p.source.fingerprint, 0, 1
	if known := slices.Concat(p.source.site.layouts, p.layouts); len(known) > 0 {
		newest := slices.MaxFunc(known, func(a, b *layout.Layout) int { return a.Sequence - b.Sequence })
		sequence, copies = newest.Sequence, min(newest.Copies(), len(p.dirs))
	}
	if len(p.source.site.layouts) > 0 {
		model = p.source.site.layouts[0].Model
	}
	if len(p.layouts) > 0 && p.layouts[0].Model != model {
		return fmt.Errorf("%s is from another model or another download: remove it, or give other folders", p.layouts[0])
	}
	p.work = work{skip: map[string]bool{}, replaced: p.layouts}
	for _, shard := range p.source.shards {
		p.work.shards = append(p.work.shards, layout.File{Name: shard.name, Size: shard.size})
	}
	p.small, p.work.smallBytes = p.source.site.smallNames()
	if err := p.checkOverwrites(); err != nil {
		return err
	}

	if len(p.layouts) > 0 && p.fills(p.layouts[0]) {
		p.target, p.work.replaced = p.layouts[0], p.layouts[1:]
		for _, f := range p.work.shards {
			p.work.skip[f.Name] = p.placed(f.Name)
		}
		return nil
	}
	if p.target, err = p.design(ctx, p.work, cmp.Or(p.Copies, copies)); err == nil {
		p.target.Model, p.target.Sequence = model, sequence+1
	}
	return err
}

// checkOverwrites refuses to replace a file that is not a layout's own.
func (p *placement) checkOverwrites() error {
	for home, dir := range p.dirs {
		if slices.ContainsFunc(p.layouts, func(l *layout.Layout) bool { return slices.Contains(l.Homes, home) }) {
			continue
		}
		for _, name := range p.small {
			old, err := readSmall(filepath.Join(dir, name))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if data, _ := p.source.ReadFile(name); !slices.Equal(old, data) {
				return fmt.Errorf("%s would be overwritten: give the layout a folder of its own", filepath.Join(dir, name))
			}
		}
	}
	return nil
}

func (p *placement) placed(name string) bool {
	shard := p.target.Shard(name)
	_, problems := shard.Readable()
	return len(problems) == 0 && !slices.Contains(shard.Seals(), "")
}

// smallNames lists the files that go along with the shards, and adds up their sizes.
func (s *site) smallNames() (names []string, bytes int64) {
	for _, f := range s.smallFiles() {
		names, bytes = append(names, f.Name), bytes+f.Size
	}
	if len(s.layouts) > 0 {
		return names, bytes
	}
	for _, dir := range s.dirs {
		entries, _ := os.ReadDir(dir) // survey has reported it
		for _, entry := range entries {
			name := entry.Name()
			info, err := os.Stat(filepath.Join(dir, name))
			if err == nil && info.Mode().IsRegular() && isSmallFile(name, info.Size()) && !slices.Contains(names, name) {
				names, bytes = append(names, name), bytes+info.Size()
			}
		}
	}
	return names, bytes
}

func (p *placement) run(ctx context.Context) error {
	if err := p.copySmall(); err != nil {
		return err
	}
	if err := p.target.Mend(); err != nil {
		return err
	}
	done, total := heldBytes(p.target, p.work.skip)
	t := newTransfer(p.read, p.Progress.start("Placing", done, total))
	group, ctx := errgroup.WithContext(ctx)
	if group.SetLimit(shardsAtOnce); len(p.work.replaced) > 0 {
		group.SetLimit(1) // the plan has room for one shard twice
	}
	for _, shard := range p.source.shards {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return p.placeShard(ctx, t, shard)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, old := range p.work.replaced {
		if err := old.Remove(); err != nil {
			return err
		}
	}
	return nil
}

func (p *placement) copySmall() error {
	var files []layout.File
	for _, name := range p.small {
		data, err := p.source.ReadFile(name)
		if err != nil {
			return err
		}
		file, err := p.writeSmall(name, data)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	p.target.SetFiles(files)
	return nil
}

// heldBytes returns how much of a layout's shards is written, and their size.
func heldBytes(l *layout.Layout, whole map[string]bool) (done, total int64) {
	for _, f := range l.Shards {
		if done, total = done+f.Size, total+f.Size; !whole[f.Name] {
			shard := l.Shard(f.Name)
			done -= layout.Total(shard.Missing(0, f.Size))
			shard.Close()
		}
	}
	return done, total
}

func (p *placement) placeShard(ctx context.Context, t *transfer, from *shard) error {
	if !p.work.skip[from.name] {
		file := File{Name: from.name, Size: from.size, SHA256: p.source.site.recordedHash(from.name)}
		err := t.complete(ctx, p.target.Shard(from.name), file)
		if errors.Is(err, errWrongHash) {
			return fmt.Errorf("%s in %s does not match its hash: %s there", from.name, p.source.site, cureRepair)
		}
		if err != nil {
			return err
		}
	}
	from.Close() // an open file would keep its room
	for _, old := range p.work.replaced {
		if shard := old.Shard(from.name); shard != nil {
			if err := shard.Remove(); err != nil {
				return err
			}
		}
	}
	return nil
}

// read is a fetchFunc for the source.
func (p *placement) read(ctx context.Context, file File, offset, length int64, w io.Writer) error {
	from := p.source.shards[slices.IndexFunc(p.source.shards, func(s *shard) bool { return s.name == file.Name })]
	buffer := make([]byte, min(length, smallReadBytes))
	for end := offset + length; offset < end; offset += int64(len(buffer)) {
		buffer = buffer[:min(int64(len(buffer)), end-offset)]
		if err := cmp.Or(ctx.Err(), p.source.readShard(ctx, from, buffer, offset)); err != nil {
			return err
		}
		if _, err := w.Write(buffer); err != nil {
			return err
		}
	}
	return nil
}
