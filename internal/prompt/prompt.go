// Package prompt asks questions at a terminal, and reads the answers from a pipe just as well.
package prompt

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// ErrNoAnswer says that the input has ended.
var ErrNoAnswer = errors.New("the input ended")

// Asker holds one conversation.
type Asker struct {
	lines *bufio.Scanner
	out   io.Writer
	// terminal is nil unless the input is one.
	terminal *os.File
}

// New asks on out, and reads in.
func New(in io.Reader, out io.Writer) *Asker {
	a := &Asker{lines: bufio.NewScanner(in), out: out}
	if file, ok := in.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		a.terminal = file
	}
	return a
}

// Interactive says whether a person is there to be asked again after a mistake.
func (a *Asker) Interactive() bool { return a.terminal != nil }

// Line asks for a line of text. An empty one gives the fallback.
func (a *Asker) Line(ctx context.Context, question, fallback string) (string, error) {
	if fallback != "" {
		question += " [" + fallback + "]"
	}
	fmt.Fprintf(a.out, "%s: ", question)
	line, err := a.Read(ctx)
	if err != nil || !a.Interactive() {
		fmt.Fprintln(a.out)
	}
	return cmp.Or(line, fallback), err
}

// Read waits for a line without asking for it.
func (a *Asker) Read(ctx context.Context) (string, error) {
	line, err := interruptible(ctx, a.readLine)
	return strings.TrimSpace(line), err
}

// Secret asks for a line without showing it. From a pipe it reads one silently.
func (a *Asker) Secret(ctx context.Context, question string) (string, error) {
	if !a.Interactive() {
		return interruptible(ctx, a.readLine)
	}
	fd := int(a.terminal.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(a.out, "%s: ", question)
	secret, err := interruptible(ctx, func() (string, error) {
		typed, err := term.ReadPassword(fd)
		return string(typed), err
	})
	fmt.Fprintln(a.out)
	// An interrupted read leaves the echo off.
	return secret, errors.Join(err, term.Restore(fd, state))
}

// NewSecret is Secret, typed twice at a terminal.
func (a *Asker) NewSecret(ctx context.Context, question string) (string, error) {
	for {
		secret, err := a.Secret(ctx, question)
		if err != nil || secret == "" || !a.Interactive() {
			return secret, err
		}
		if again, err := a.Secret(ctx, "Once more"); err != nil || again == secret {
			return again, err
		}
		fmt.Fprintln(a.out, "The two differ.")
	}
}

func (a *Asker) readLine() (string, error) {
	if a.lines.Scan() {
		return strings.TrimPrefix(a.lines.Text(), "\ufeff"), nil
	}
	if err := a.lines.Err(); err != nil {
		return "", err
	}
	return "", ErrNoAnswer
}

// interruptible abandons a read when the context ends, which is how Ctrl-C arrives.
func interruptible(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
