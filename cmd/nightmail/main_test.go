package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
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

func TestOnlyARefusedFileGetsAdviceOnOwnership(t *testing.T) {
	for err, want := range map[error]bool{
		fmt.Errorf("placing: %w", &fs.PathError{Op: "mkdir", Path: "/mnt/ssd1/k3", Err: syscall.EACCES}): true,
		&fs.PathError{Op: "open", Path: "absent", Err: syscall.ENOENT}:                                   false,
		os.NewSyscallError("bind", syscall.EACCES):                                                       false,
	} {
		if got := permissionAdvice(err); strings.Contains(got, "chown") != want {
			t.Errorf("%v: advice %q", err, got)
		}
	}
}
