//go:build linux

package gputest

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/compute"
	"nightmail/internal/gpu"
	"nightmail/internal/llm"
)

// Faults makes each driver call of a short session fail in turn, once and for good. Every failure must be
// reported, give borrowed memory back exactly once, and leave nothing behind.
func Faults(t *testing.T, fake *Fake, open Opener) {
	check(t, session(t, open))
	calls := fake.Calls()
	for n := 1; n <= calls && !t.Failed(); n++ {
		for _, sticks := range []bool{false, true} {
			fake.Verify()
			fake.FailCall(n, sticks)
			if err := session(t, open); err == nil {
				t.Errorf("the failure of call %d of %d was not reported", n, calls)
			}
		}
	}
}

// Unsuitable is a setting of a fake with which it must not open, and what the error must say.
type Unsuitable struct {
	Setting string
	Value   int
	Want    string
}

// Refusals checks that each setting is refused with its reason, and leaves nothing behind.
func Refusals(t *testing.T, fake *Fake, open Opener, cases []Unsuitable) {
	for _, c := range cases {
		fake.Set(c.Setting, c.Value)
		if _, err := open(gpu.Sizes{}); err == nil || !strings.Contains(err.Error(), c.Want) {
			t.Errorf("with %s %d the error is %v; want %q", c.Setting, c.Value, err, c.Want)
		}
		fake.Verify()
	}
}

// session uses every method of a driver, and returns the first error.
func session(t *testing.T, open Opener) (err error) {
	d, err := open(SmallSizes())
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, d.Close()) }()
	x, out, err := ones(d, 1)
	if err != nil {
		return err
	}
	host, err := d.AllocHost(2 * sumRows * sumCols)
	if err != nil {
		return err
	}
	w := fillWeights(host.Bytes(), 1)
	if d.Info().OwnBytes > 0 {
		if _, err := d.Keep(w); err != nil {
			return err
		}
	}
	lease, got := slot{bytes: w.Data}, make([]float32, sumRows)
	d.MatMul(x, []compute.Product{{W: w, Out: out}})
	d.Release(&lease)
	if err = d.Read(got, out); lease.releases != 1 || (err == nil && got[0] != sumCols) {
		t.Errorf("the product is %g, with error %v, and its weights were released %d times", got[0], err, lease.releases)
	}
	return err
}

// Model runs the tiny checkpoint, and breaks the device in the middle of an answer.
func Model(t *testing.T, fake *Fake, open Opener) {
	t.Run("goldens", func(t *testing.T) { Goldens(t, open, 2, "p5", "img_pad") })
	t.Run("invariant", func(t *testing.T) { Invariant(t, open, 2) })
	t.Run("recovery", func(t *testing.T) { recovery(t, fake, open) })
}

// recovery checks that the engine opens another device, on which the tokens made so far lead to the same end.
func recovery(t *testing.T, fake *Fake, open Opener) {
	model, p := openModel(t, tinyDir(t), open.device), goldenPrompts(t)[0]
	s, err := model.StartIDs(t.Context(), p.IDs, nil, llm.Request{MaxTokens: 3})
	check(t, err)
	steps, err := model.Step(t.Context(), []llm.Sequence{s})
	check(t, err)
	made := steps[0].Tokens[0].ID

	fake.FailCall(20, true)
	if _, err := model.Step(t.Context(), []llm.Sequence{s}); err == nil {
		t.Fatal("a step succeeded on a broken device")
	}
	s.Close()
	fake.Set("failing call", 0)
	rest := mustGenerate(t, model, 2, prompt{IDs: append(p.IDs, made)})[0].tokens
	if got := append([]int32{made}, rest...); !slices.Equal(got, p.Greedy[:3]) {
		t.Errorf("the tokens are %v; want %v", got, p.Greedy[:3])
	}
}
