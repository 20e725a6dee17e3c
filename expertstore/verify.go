package expertstore

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"nightmail/expertstore/internal/layout"
)

// VerifyOptions are the settings of Verify. The zero value is valid.
type VerifyOptions struct {
	// Known gives the hashes of a release. They apply to plain shards that mostly match them.
	Known []File
	// Repair mends what is wrong, from another copy or else from Remote, if that has the same model.
	Repair   bool
	Remote   Remote
	Progress Progress
}

// Report is the outcome of Verify.
type Report struct {
	// Shards and Bytes count the model once, however many copies there are.
	Shards int
	Bytes  int64
	// Unproven names the plain shards that are well formed and readable, but have no hash to be compared with.
	Unproven []string
	Problems []Problem
}

// Problem is something wrong with a file or a drive.
type Problem struct {
	// Description names the file or drive, and says why a repair failed.
	Description string
	Repaired    bool
}

// Verify reads every copy of every file of a checkpoint. Its error is for what kept it from looking.
func Verify(ctx context.Context, dirs []string, opts VerifyOptions) (*Report, error) {
	site, err := survey(dirs)
	if err != nil {
		return nil, err
	}
	v := &verifier{VerifyOptions: opts, site: site}
	if opts.Repair {
		if err := checkParents(dirs); err != nil {
			return nil, err
		}
		if v.claimed, err = claim(dirs, PlaceOptions{}); err != nil {
			return nil, err
		}
		defer v.claimed.release()
		v.site = v.claimed.site
	}
	v.listing = sync.OnceValues(func() (*release, error) {
		if opts.Remote == nil {
			return nil, errors.New("there is no server to ask")
		}
		return listRelease(ctx, opts.Remote)
	})
	if err := v.run(ctx); err != nil {
		return nil, err
	}
	slices.SortStableFunc(v.report.Problems, func(a, b Problem) int { return strings.Compare(a.Description, b.Description) })
	return &v.report, ctx.Err()
}

type verifier struct {
	VerifyOptions
	site    *site
	claimed *destination // only when repairing
	listing func() (*release, error)
	meter   *meter

	mu     sync.Mutex
	report Report
}

var errNotAsked = errors.New("no repair was asked for")

// repair runs mend only if repairs are wanted.
func (v *verifier) repair(mend func() error) error {
	if !v.Repair {
		return errNotAsked
	}
	return mend()
}

// found records a problem with the outcome of its repair.
func (v *verifier) found(problem, repair error) {
	description := problem.Error()
	for _, cure := range []string{cureRepair, curePull} {
		description = strings.ReplaceAll(description, ": "+cure, "")
	}
	if repair == nil {
		description = strings.TrimSuffix(description, ": "+layout.CurePlugIn)
	} else if !errors.Is(repair, errNotAsked) {
		description += fmt.Sprintf("; not repaired: %v", repair)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.report.Problems = append(v.report.Problems, Problem{description, repair == nil})
}

func (v *verifier) run(ctx context.Context) error {
	seed := maphash.MakeSeed()
	list, indexErr := v.site.list(seed)
	if indexErr != nil {
		list = impliedShards(v.site.shardFiles())
	}
	if len(list) == 0 {
		return noModelError(v.site)
	}
	for _, l := range v.site.layouts {
		v.checkDrives(l)
	}
	if len(v.site.layouts) == 0 {
		for _, err := range v.site.unreadable {
			v.found(err, errNotAsked)
		}
	}

	striped, plain := v.sort(list)
	if err := v.readAll(ctx, striped, plain); err != nil {
		return err
	}
	reference := v.reference(plain)
	if err := v.judgePlain(ctx, plain, reference, seed); err != nil {
		return err
	}
	v.checkSmall(ctx, reference)
	if _, err := v.site.list(seed); err != nil && !v.mentions(indexName) {
		v.found(err, errNotAsked)
	}
	return nil
}

func (v *verifier) mentions(name string) bool {
	return slices.ContainsFunc(v.report.Problems, func(p Problem) bool { return strings.Contains(p.Description, name) })
}

// sort finds where each shard is, and starts the meter.
func (v *verifier) sort(list []listed) (striped []stripedShard, plain []*plainShard) {
	var total int64
	for _, want := range list {
		p := &plainShard{listed: want}
		for home, dir := range v.site.dirs {
			path := filepath.Join(dir, want.name)
			if info, err := os.Stat(path); err == nil {
				p.copies = append(p.copies, plainCopy{path: path, home: home, size: info.Size()})
			} else if !errors.Is(err, fs.ErrNotExist) {
				p.copies = append(p.copies, plainCopy{path: path, home: home})
			}
		}
		at := slices.IndexFunc(v.site.layouts, func(l *layout.Layout) bool {
			return l.Shard(want.name) != nil && l.Shard(want.name).Sealed() != ""
		})
		if at >= 0 || len(p.copies) == 0 && len(v.site.layouts) > 0 {
			l := v.site.layouts[max(at, 0)]
			s := stripedShard{l, l.Shard(want.name)}
			striped, total = append(striped, s), total+s.Size
			v.report.Shards, v.report.Bytes = v.report.Shards+1, v.report.Bytes+s.Size
			continue
		}
		plain = append(plain, p)
		for i, c := range p.copies {
			if total += c.size; i == 0 {
				v.report.Shards, v.report.Bytes = v.report.Shards+1, v.report.Bytes+c.size
			}
		}
	}
	v.meter = v.Progress.start("Verifying", 0, total)
	return striped, plain
}

func (v *verifier) readAll(ctx context.Context, striped []stripedShard, plain []*plainShard) error {
	var group errgroup.Group
	group.SetLimit(max(shardsAtOnce, len(v.site.dirs)))
	for _, s := range striped {
		group.Go(func() error {
			v.checkStriped(ctx, s)
			return ctx.Err()
		})
	}
	for _, p := range plain {
		for i := range p.copies {
			group.Go(func() error {
				c := &p.copies[i]
				c.hash, c.err = hashFile(ctx, c.path, io.Discard, v.meter)
				return ctx.Err()
			})
		}
	}
	return group.Wait()
}
