package expertstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/layout"
)

// PlaceOptions are the settings of Place and Pull. The zero value is valid.
type PlaceOptions struct {
	// Copies is how many drives hold each byte. Zero means as many as the folders have now, or else one.
	Copies int
	// Approve sees the plan before anything is written, even if it does not fit. If it returns false, nothing is.
	Approve  func(Plan) bool
	Progress Progress

	// Tests replace these.
	measure func(ctx context.Context, dir string, scratch int64) (float64, error)
	space   func(dir string) (disk.Space, error)
}

// Plan says what each folder is to hold. It is empty if Pull finds every shard there as a plain file.
type Plan struct {
	Copies int
	Drives []DrivePlan
}

// DrivePlan is one folder of a Plan.
type DrivePlan struct {
	Dir string
	// BytesPerSecond is zero for a single folder, which is not measured.
	BytesPerSecond float64
	// Bytes is what it holds in the end, and NeedBytes the most free space that the work still takes.
	Bytes, NeedBytes, FreeBytes int64
	// SameDriveAs is an earlier folder on the same file system, if there is one.
	SameDriveAs string
}

// destination is folders that this process alone may change.
type destination struct {
	*site
	PlaceOptions
	spaces  []disk.Space
	locks   []io.Closer
	created []string
}

// claim creates the folders if need be, and locks them.
func claim(dirs []string, opts PlaceOptions) (*destination, error) {
	d := &destination{PlaceOptions: opts}
	if d.measure == nil {
		d.measure = measureDrive
	}
	if d.space == nil {
		d.space = disk.SpaceOf
	}
	if err := d.claim(dirs); err != nil {
		d.release()
		return nil, err
	}
	return d, nil
}

func (d *destination) claim(dirs []string) (err error) {
	for _, dir := range dirs {
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			d.created = append(d.created, dir)
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return fmt.Errorf("%w: check the path, and that its drive is plugged in", err)
		}
	}
	if d.site, err = survey(dirs); err != nil {
		return err
	}
	for _, dir := range d.dirs {
		lock, err := disk.Lock(dir)
		if errors.Is(err, disk.ErrLocked) {
			return fmt.Errorf("%s is %w: another nightmail is pulling, placing or repairing there, so stop it or wait", dir, err)
		}
		if err != nil {
			return err
		}
		d.locks = append(d.locks, lock)
		space, err := d.space(dir)
		if err != nil {
			return err
		}
		d.spaces = append(d.spaces, space)
	}
	return nil
}

// release unlocks the folders, and removes those that it made for nothing.
func (d *destination) release() {
	for _, lock := range d.locks {
		_ = lock.Close() // nothing was written to it
	}
	for _, dir := range d.created {
		_ = os.Remove(dir) // fails unless it is empty
	}
}

// fills reports whether a layout has one drive in each folder, and as many copies as are wanted.
func (d *destination) fills(l *layout.Layout) bool {
	return len(l.Drives) == len(d.dirs) && len(l.SpareHomes()) == 0 && (d.Copies == 0 || d.Copies == l.Copies())
}

// onDrive returns the folders that share a folder's file system.
func (d *destination) onDrive(home int) (homes []int) {
	for i, space := range d.spaces {
		if space.Device == d.spaces[home].Device {
			homes = append(homes, i)
		}
	}
	return homes
}

// work is what is to be written to a layout.
type work struct {
	shards []layout.File
	// skip has the shards that need nothing.
	skip       map[string]bool
	smallBytes int64
	// replaced are layouts whose shards are deleted, each once the new one has it.
	replaced []*layout.Layout
}

// freed returns the room that deleting a shard from the replaced layouts gives a folder.
func (w work) freed(name string, home int) (bytes int64) {
	for _, l := range w.replaced {
		if shard := l.Shard(name); shard != nil {
			bytes += shard.Allocated()[home]
		}
	}
	return bytes
}

// design measures the drives and deals the shards to them. It writes only scratch files.
func (d *destination) design(ctx context.Context, w work, copies int) (*layout.Layout, error) {
	var total, largest int64
	for _, f := range w.shards {
		if !w.skip[f.Name] {
			total, largest = total+f.Size, max(largest, f.Size)
		}
	}
	members, room := make([]layout.Drive, len(d.dirs)), make([]float64, len(d.dirs))
	if _, err := layout.Plan(w.shards, members, room, copies); err != nil {
		return nil, err // before the wait for measurements
	}
	for home, dir := range d.dirs {
		var err error
		if members[home].Name, err = filepath.Abs(dir); err != nil {
			return nil, err
		}
		same := d.onDrive(home)
		if same[0] != home {
			members[home].BytesPerSecond = members[same[0]].BytesPerSecond
		} else if len(d.dirs) > 1 {
			rate, err := d.measure(ctx, dir, min(total, scratchBytes))
			if err != nil {
				return nil, err
			}
			members[home].BytesPerSecond = rate / float64(len(same))
		}
		free, size := d.spaces[home].Free/int64(len(same))-w.smallBytes, total
		for _, f := range w.shards {
			if freed := w.freed(f.Name, home); freed > 0 {
				free, size = free+freed, total+largest // a shard is there twice for a while
			}
		}
		room[home] = float64(free) / float64(max(size, 1))
	}
	manifest, err := layout.Plan(w.shards, members, room, copies)
	if err != nil {
		return nil, err
	}
	return layout.New(manifest, d.dirs), nil
}

func (d *destination) plan(l *layout.Layout, w work) Plan {
	plan := Plan{Copies: l.Copies(), Drives: make([]DrivePlan, len(d.dirs))}
	parts := l.PartBytes()
	for drive, home := range l.Homes {
		p := DrivePlan{Dir: d.dirs[home], BytesPerSecond: l.Drives[drive].BytesPerSecond, FreeBytes: d.spaces[home].Free}
		if first := d.onDrive(home)[0]; first != home {
			p.SameDriveAs = d.dirs[first]
		}
		var written int64
		for i, f := range l.Shards {
			if p.Bytes += parts[i][drive]; !w.skip[f.Name] {
				written += max(0, parts[i][drive]-l.Shard(f.Name).Allocated()[home])
				p.NeedBytes = max(p.NeedBytes, written+w.smallBytes)
			}
			written -= w.freed(f.Name, home)
		}
		plan.Drives[home] = p
	}
	return plan
}

// approve shows the plan and checks that it fits.
func (d *destination) approve(l *layout.Layout, w work) (approved bool, err error) {
	plan := d.plan(l, w)
	approved = d.Approve == nil || d.Approve(plan)
	var short []error
	for home, p := range plan.Drives {
		var need int64
		for _, other := range d.onDrive(home) {
			need += plan.Drives[other].NeedBytes
		}
		if need > p.FreeBytes && p.SameDriveAs == "" {
			short = append(short, fmt.Errorf("the drive of %s needs %s of free space and has %s",
				p.Dir, sizeText(need), sizeText(p.FreeBytes)))
		}
	}
	if len(short) > 0 {
		return false, errors.Join(append(short, errors.New("free some space, or give a folder on another drive as well"))...)
	}
	return approved, nil
}

// writeSmall puts a small file in every folder that lacks it as it is.
func (d *destination) writeSmall(name string, data []byte) (layout.File, error) {
	for _, dir := range d.dirs {
		path := filepath.Join(dir, name)
		if old, err := readSmall(path); err == nil && slices.Equal(old, data) {
			continue
		}
		if err := disk.WriteFile(path, data, 0o644); err != nil {
			return layout.File{}, err
		}
	}
	return layout.File{Name: name, Size: int64(len(data)), SHA256: hashOf(data)}, nil
}
