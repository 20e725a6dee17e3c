package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// TestMain fails the run if a command would have asked DNS, as init does for MX records and DKIM for keys.
func TestMain(m *testing.M) {
	var asked atomic.Bool
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		asked.Store(true)
		return nil, errors.New("tests make no DNS look-up")
	}}
	status := m.Run()
	if asked.Load() {
		fmt.Fprintln(os.Stderr, "FAIL: a test tried a DNS look-up")
		status = 1
	}
	os.Exit(status)
}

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
