package expertstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nightmail/expertstore/internal/layout"
)

const (
	curePull   = "run 'nightmail model pull' to finish the download"
	cureRepair = "run 'nightmail model verify --repair'"
)

var (
	errNoShard    = errors.New("the shard is nowhere")
	errIncomplete = errors.New("the model is incomplete")
)

// incomplete marks an error as errIncomplete: one that a new download may cure.
type incomplete struct{ error }

func (incomplete) Is(target error) bool { return target == errIncomplete }

// errorSet keeps one of each message, since a lost drive is met again with every shard.
type errorSet []error

func (set *errorSet) add(errs ...error) {
	for _, err := range errs {
		if !slices.ContainsFunc(*set, func(own error) bool { return own.Error() == err.Error() }) {
			*set = append(*set, err)
		}
	}
}

// opener gathers everything that is wrong, to report it at once.
type opener struct {
	*Store
	missing            []string
	problems, warnings errorSet
}

func (s *Store) openShards(ctx context.Context) error {
	list, err := s.site.list(s.catalog.seed)
	if err != nil {
		return incomplete{err}
	}
	config, err := s.site.readFile(configName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fingerprint := sha256.New()
	fingerprint.Write(config)

	o := &opener{Store: s}
	for _, want := range list {
		digest, err := o.openShard(ctx, want)
		switch {
		case errors.Is(err, errNoShard) && want.optional:
		case errors.Is(err, errNoShard):
			o.missing = append(o.missing, want.name)
		case err != nil && (s.fetcher != nil || ctx.Err() != nil):
			return err // the rest would fail as slowly
		case err != nil:
			o.problems.add(err)
		}
		fingerprint.Write(digest)
	}
	s.fingerprint = hex.EncodeToString(fingerprint.Sum(nil)[:16])
	return o.report(len(list))
}

func (o *opener) report(listed int) error {
	if listed == 0 {
		o.problems.add(noModelError(o.site))
	}
	if len(o.missing) > 0 {
		o.problems.add(o.missingError())
	}
	if len(o.problems) > 0 {
		err := errors.Join(slices.Concat(o.site.unreadable, o.problems)...)
		if len(o.site.layouts) > 0 {
			return err
		}
		return incomplete{err}
	}
	if a, b, unique := o.catalog.seal(); !unique {
		return fmt.Errorf("%s and %s hold a tensor of the same name: remove the file that does not belong to the model",
			o.shards[a].name, o.shards[b].name)
	}
	if warnings := slices.Concat(o.site.unreadable, o.warnings); len(warnings) > 0 {
		o.logger.Warn("going on with fewer copies of the weights", "problems", len(warnings), "first", warnings[0])
	}
	return nil
}

func noModelError(s *site) error {
	return fmt.Errorf("there is no model in %s: give the folder that holds its .safetensors files, "+
		"or run 'nightmail model pull' to download it", s)
}

func (o *opener) missingError() error {
	cure := "give the folder of every drive, or " + curePull
	if len(o.site.layouts) > 0 {
		l := o.site.layouts[0]
		for _, drive := range l.AbsentDrives() {
			o.problems.add(l.AbsentError(drive))
		}
		if cure = curePull + ", or set model.fetch_missing to start before it ends"; l.Sequence > 0 {
			cure = "run the same 'nightmail model place' again to finish it, or " + cureRepair
		}
	}
	return fmt.Errorf("%d of the model's shards cannot be found in %s: %s. Missing: %s",
		len(o.missing), o.site, cure, strings.Join(o.missing, ", "))
}

// openShard adds a shard from the best place that has it, and returns its digest.
func (o *opener) openShard(ctx context.Context, want listed) ([]byte, error) {
	var unreadable []error
	for _, l := range o.site.layouts {
		striped := l.Shard(want.name)
		if striped == nil || striped.Sealed() == "" {
			continue
		}
		ok, problems := striped.Readable()
		if ok {
			o.warnings.add(problems...)
			return o.openStriped(ctx, want, striped, false)
		}
		unreadable = append(unreadable, problems...)
	}
	digest, err := o.openPlain(ctx, want)
	switch {
	case err == nil:
		return digest, nil
	case len(unreadable) > 0:
		o.problems.add(unreadable...)
		return nil, nil
	case o.fetcher != nil:
		striped := o.site.layouts[0].Shard(want.name)
		if err := striped.Prepare(); err != nil {
			return nil, err
		}
		return o.openStriped(ctx, want, striped, true)
	}
	return nil, err
}

func (o *opener) openStriped(ctx context.Context, want listed, striped *layout.Shard, partial bool) ([]byte, error) {
	shard := &shard{name: want.name, size: striped.Size, storage: striped}
	found, err := o.inspect(ctx, shard, want)
	if err != nil {
		striped.Close()
		return nil, err
	}
	if partial {
		shard.experts = expertRanges(found.header)
	}
	return found.digest, o.addShard(shard, found)
}

// openPlain adds a shard with all its sound copies, and returns its digest.
func (o *opener) openPlain(ctx context.Context, want listed) ([]byte, error) {
	var first *inspection
	var firstPath string
	var file *plainFile
	var problems []error
	for drive, dir := range o.site.dirs {
		path := filepath.Join(dir, want.name)
		found, err := o.inspectPlain(ctx, want, drive, path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			problems = append(problems, err)
			continue
		case first == nil:
			first, firstPath, file = found, path, newPlainFile(found.size)
		case !bytes.Equal(first.digest, found.digest):
			return nil, differError(firstPath, path)
		}
		file.add(drive, path)
	}
	if first == nil && len(problems) == 0 {
		return nil, errNoShard
	}
	if first == nil {
		return nil, errors.Join(problems...)
	}
	o.warnings.add(problems...)
	return first.digest, o.addShard(&shard{name: want.name, size: first.size, storage: file}, first)
}

func (o *opener) inspectPlain(ctx context.Context, want listed, drive int, path string) (*inspection, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file: remove it and %s", path, curePull)
	}
	file := newPlainFile(info.Size())
	file.add(drive, path)
	defer file.Close()
	return o.inspect(ctx, &shard{name: path, size: info.Size(), storage: file}, want)
}
