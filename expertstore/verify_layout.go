package expertstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"nightmail/expertstore/internal/layout"
)

type stripedShard struct {
	layout *layout.Layout
	*layout.Shard
}

// checkDrives looks at a layout's manifests, and gives each lost drive's place to a folder that has none.
func (v *verifier) checkDrives(l *layout.Layout) {
	for _, err := range maps.Clone(l.Unsound) {
		v.found(err, v.repair(l.Mend))
	}
	if l != v.site.layouts[0] {
		return // its other drives are being retired
	}
	if absent := l.AbsentDrives(); len(absent) > 0 {
		outcome := v.repair(func() error { return v.replaceDrives(l) })
		for _, drive := range absent {
			v.found(l.AbsentError(drive), outcome)
		}
	}
}

func (v *verifier) replaceDrives(l *layout.Layout) error {
	absent, spare := l.AbsentDrives(), l.SpareHomes()
	if len(spare) != len(absent) {
		return errors.New("to rebuild it, give one empty folder in its place")
	}
	if len(absent) >= l.Copies() {
		if _, err := v.remoteFor(l); err != nil {
			return err
		}
	}
	for i, drive := range absent {
		l.Adopt(drive, spare[i])
	}
	if _, err := v.claimed.approve(l, work{}); err != nil {
		for _, drive := range absent {
			l.Adopt(drive, layout.Absent)
		}
		return err
	}
	return l.Mend()
}

func (v *verifier) remoteFor(l *layout.Layout) (*release, error) {
	r, err := v.listing()
	if err == nil && !r.holds(l) {
		err = errors.New("the server has another model")
	}
	if err != nil {
		return nil, fmt.Errorf("there is no other copy, and %w", err)
	}
	return r, nil
}

func (v *verifier) checkStriped(ctx context.Context, s stripedShard) {
	defer s.Close()
	if s.Sealed() == "" {
		v.meter.add(s.Size)
		v.found(fmt.Errorf("%s is unfinished in %s", s.Name, v.site), v.repair(func() error { return v.download(ctx, s) }))
		return
	}
	problems, sound := v.scrubAndMend(ctx, s)
	if len(problems) == 0 || ctx.Err() != nil {
		return
	}
	outcome := v.repair(func() error {
		if sound == "" {
			return v.download(ctx, s)
		}
		if err := s.Sync(); err != nil {
			return err
		}
		return s.Seal(sound)
	})
	for _, problem := range problems {
		v.found(problem, outcome)
	}
}

// scrubAndMend checks a shard, mending it from its copies if repairs are wanted. It returns what was wrong, and the
// shard's hash if its copies together gave the right bytes.
func (v *verifier) scrubAndMend(ctx context.Context, s stripedShard) (problems []error, sound string) {
	if err := v.repair(s.Prepare); err != nil && v.Repair {
		return []error{err}, ""
	}
	faults, faultyBytes, lost := map[int]error{}, map[int]int64{}, false
	hash, err := scrub(ctx, s.Shard, func(w window, found layout.Findings) error {
		v.meter.add(min(int64(len(w.memory)), s.Size-w.offset))
		for drive, err := range found.Faults {
			faults[drive] = cmp.Or(faults[drive], err)
			faultyBytes[drive] += found.FaultyBytes[drive]
		}
		if lost = lost || len(found.Lost) > 0; len(found.Lost) > 0 || !v.Repair {
			return nil
		}
		return mend(s.Shard, w, found)
	})
	for drive, fault := range faults {
		problems = append(problems, fmt.Errorf("%w (%s in all)", fault, sizeText(faultyBytes[drive])))
	}
	switch seals := s.Seals(); {
	case err != nil:
		return append(problems, err), ""
	case lost && s.layout != v.site.layouts[0] && len(problems) == 0:
		return []error{fmt.Errorf("%s is not moved yet, and %w", s.Name, s.layout.AbsentError(s.layout.AbsentDrives()[0]))}, ""
	case lost:
		return problems, ""
	case !slices.Contains(seals, hash):
		return append(problems, fmt.Errorf("%s in %s does not match its hash", s.Name, v.site)), ""
	case len(problems) == 0 && len(slices.Compact(seals)) > 1:
		problems = append(problems, fmt.Errorf("a record of the hash of %s is damaged or missing in %s", s.Name, v.site))
	}
	return problems, hash
}

func (v *verifier) download(ctx context.Context, s stripedShard) error {
	if len(s.layout.AbsentDrives()) > 0 {
		return errors.New("a drive is missing")
	}
	r, err := v.remoteFor(s.layout)
	if err != nil {
		return err
	}
	file, _ := r.find(s.Name)
	return newTransfer(v.Remote.Fetch, nil).download(ctx, s.Shard, file)
}
