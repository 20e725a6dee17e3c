package main

import (
	"bytes"
	"strings"
	"testing"
)

type result struct {
	status   int
	out, err string
}

// nightmail runs a command in this process.
func nightmail(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var out, err bytes.Buffer
	status := run(t.Context(), args, terminal{in: strings.NewReader(stdin), out: &out, err: &err})
	return result{status, out.String(), err.String()}
}

func TestUnknownCommandIsNamed(t *testing.T) {
	got := nightmail(t, "", "fly")
	if got.status != 2 || got.out != "" || !strings.Contains(got.err, "fly") {
		t.Errorf("got %+v", got)
	}
}
