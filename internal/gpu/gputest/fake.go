//go:build linux

package gputest

import (
	"testing"

	"nightmail/internal/gpu/native"
)

// Fake is a driver library that runs the kernels on the processor and checks how it is used. Its state is
// the process's, so tests that use it do not run in parallel.
type Fake struct {
	// Path is the library to load in the place of the real ones.
	Path string

	t       testing.TB
	library native.Library
	caller  native.Caller
}

// NewFake builds the driver in a C++ file on top of the emulator. When the test ends, any misuse of the
// driver fails it, and so does anything that was not freed.
func NewFake(t testing.TB, driverSource string) *Fake {
	t.Helper()
	f := &Fake{Path: build(t, driverSource), t: t}
	var err error
	if f.library, err = native.Load(f.Path); err != nil {
		t.Fatal(err)
	}
	f.call("fake_reset")
	t.Cleanup(f.Verify)
	return f
}

func (f *Fake) call(name string, args ...uintptr) uintptr {
	function, err := f.library.Find(name)
	if err != nil {
		f.t.Fatal(err)
	}
	return f.caller.Call(function, args...)
}

// Verify reports misuses and leaks now, and resets the driver and its settings.
func (f *Fake) Verify() {
	f.t.Helper()
	if complaints := native.String(f.call("fake_complaints")); complaints != "" {
		f.t.Errorf("the fake driver complains:\n%s", complaints)
	}
	f.call("fake_reset")
}

// Set changes one of the settings that the driver's source names.
func (f *Fake) Set(name string, value int) { f.call("fake_set", f.caller.Text(name), uintptr(value)) }

// Calls counts the calls so far that could have failed.
func (f *Fake) Calls() int { return int(f.call("fake_calls")) }

// FailCall makes the nth such call from now fail and, if the failure sticks, all later ones.
func (f *Fake) FailCall(n int, sticks bool) {
	f.Set("failing call", f.Calls()+n)
	if sticks {
		f.Set("failures stick", 1)
	}
}
