// Package conformance checks that a compute.Device does what its interface says: every operation against a
// float64 reference, and the invariant in bits. It is part of the binary, so it does not import testing.
package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"nightmail/internal/compute"
)

// tolerance is the error allowed, as a share of the size of the terms that make up a value.
const tolerance = 1e-5

// Reporter is the part of testing.TB that Run needs.
type Reporter interface {
	Helper()
	Errorf(format string, args ...any)
}

// Run reports every way in which dev falls short. It costs the device about 1 GFLOP.
func Run(t Reporter, dev compute.Device) {
	t.Helper()
	for _, s := range scenarios() {
		if err := withRig(dev, func(r *rig) error { return s.build(r).check() }); err != nil {
			t.Errorf("%s: %v", s.name, err)
		}
	}
}

// SelfTest quickly compares each of dev's kernels with those of a device that is trusted.
func SelfTest(dev, reference compute.Device) error {
	for _, s := range scenarios() {
		if !s.quick {
			continue
		}
		var want []float32
		err := withRig(reference, func(r *rig) error {
			want = s.build(r).whole()
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s on %s: %w", s.name, reference.Info().Name, err)
		}
		err = withRig(dev, func(r *rig) error { return s.build(r).agrees(want) })
		if err != nil {
			return fmt.Errorf("%s differs from %s: %w", s.name, reference.Info().Name, err)
		}
	}
	return nil
}

// scenario is an operation on seeded inputs of one shape.
type scenario struct {
	name string
	// quick marks those that SelfTest runs.
	quick bool
	build func(*rig) trial
}

const (
	quick    = true
	thorough = false
)

func scenarios() []scenario {
	return slices.Concat(memoryScenarios(), productScenarios(), rowScenarios(), sequenceScenarios())
}

// trial is a scenario made ready on a device.
type trial struct {
	rows int
	// run does the operation from a fresh state, in a call for each range of rows, and returns all that it wrote.
	run func(calls []span) []float32
	// expect computes the same in float64.
	expect func() []exact
	// alike are other ways to the same bits.
	alike []variant
}

type variant struct {
	name string
	run  func(calls []span) []float32
}

type span struct{ first, n int }

// exact is a value, and the size of the terms that it was made from.
type exact struct{ value, size float64 }

// addProduct adds a term to a sum.
func (e *exact) addProduct(a, b float64) {
	e.value += a * b
	e.size += math.Abs(a * b)
}

func (t trial) whole() []float32 { return t.run([]span{{0, t.rows}}) }

// cuts returns two ways to cut the rows: into calls of 1, 2, 3… rows, and so that the last row is alone.
func (t trial) cuts() [][]span {
	if t.rows < 2 {
		return nil
	}
	var growing []span
	for first, n := 0, 1; first < t.rows; first, n = first+n, n+1 {
		growing = append(growing, span{first, min(n, t.rows-first)})
	}
	return [][]span{growing, {{0, t.rows - 1}, {t.rows - 1, 1}}}
}

func (t trial) check() error {
	got := t.whole()
	if err := near(got, t.expect()); err != nil {
		return err
	}
	return t.invariant(got, t.cuts())
}

func (t trial) agrees(reference []float32) error {
	want := make([]float64, len(reference))
	for i, v := range reference {
		want[i] = float64(v)
	}
	got := t.whole()
	if err := near(got, onOneScale(want)); err != nil {
		return err
	}
	cuts := t.cuts()
	return t.invariant(got, cuts[:min(len(cuts), 1)])
}

// invariant checks that every variant gives these bits, whole and with each cut.
func (t trial) invariant(bits []float32, cuts [][]span) error {
	for _, calls := range cuts {
		if err := same(t.run(calls), bits); err != nil {
			return fmt.Errorf("in %d calls: %w", len(calls), err)
		}
	}
	for _, v := range t.alike {
		for _, calls := range append([][]span{{{0, t.rows}}}, cuts[:min(len(cuts), 1)]...) {
			if err := same(v.run(calls), bits); err != nil {
				return fmt.Errorf("%s, in %d calls: %w", v.name, len(calls), err)
			}
		}
	}
	return nil
}

// onOneScale suits values that come from terms of about the size of the largest of them.
func onOneScale(values []float64) []exact {
	var largest float64
	for _, v := range values {
		if math.Abs(v) <= math.MaxFloat32 {
			largest = max(largest, math.Abs(v))
		}
	}
	all := make([]exact, len(values))
	for i, v := range values {
		all[i] = exact{v, largest}
	}
	return all
}

func near(got []float32, want []exact) error {
	if len(got) != len(want) || len(got) == 0 {
		return errors.New("the results have the wrong length")
	}
	for i, w := range want {
		g := float64(got[i])
		ok := math.Abs(g-w.value) <= tolerance*w.size
		if math.IsNaN(w.value) || math.IsInf(w.value, 0) {
			ok = g == w.value || math.IsNaN(g) && math.IsNaN(w.value)
		}
		if !ok {
			return fmt.Errorf("value %d of %d is %g, want %g within %.2g", i, len(got), g, w.value, tolerance*w.size)
		}
	}
	return nil
}

// same compares bits, except those that tell one NaN from another.
func same(got, want []float32) error {
	for i, w := range want {
		if math.Float32bits(got[i]) != math.Float32bits(w) && (!math.IsNaN(float64(got[i])) || !math.IsNaN(float64(w))) {
			return fmt.Errorf("the bits of value %d of %d change: %g, then %g", i, len(want), w, got[i])
		}
	}
	return nil
}
