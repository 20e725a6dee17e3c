package main

import (
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

func TestModelTokenize(t *testing.T) {
	release := testenv.Shared(t, "k3/release")
	for _, c := range []struct {
		dir, input, out, err string
		status               int
	}{
		{dir: release, input: "The capital of France is", out: "[1008,10484,318,15383,387]\n"},
		{dir: release, out: "[]\n"},
		{dir: t.TempDir(), err: "tiktoken.model", status: 1},
	} {
		var out, errs strings.Builder
		status := run(t.Context(), []string{"model", "tokenize", "--model", c.dir}, terminal{in: strings.NewReader(c.input), out: &out, err: &errs})
		if status != c.status || out.String() != c.out || !strings.Contains(errs.String(), c.err) {
			t.Errorf("%q: status %d, output %q, errors %q", c.input, status, &out, &errs)
		}
	}
}
