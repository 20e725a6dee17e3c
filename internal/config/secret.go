package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// secretCommandTimeout leaves time to unlock a password manager.
const secretCommandTimeout = 2 * time.Minute

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Secret says where a password or key is kept. A field tagged "password" is the three keys password_env,
// password_file and password_command.
type Secret struct {
	Env     string `toml:"env"`
	File    string `toml:"file" path:""`
	Command string `toml:"command"`

	// name is the keys' stem, for messages; dir is where the command runs.
	name, dir string
	value     string
}

// Known wraps a secret that the program made itself.
func Known(value string) Secret { return Secret{value: value} }

// IsSet says whether the config names a source.
func (s Secret) IsSet() bool { return s.Env != "" || s.File != "" || s.Command != "" || s.value != "" }

// Get reads the secret afresh. It is empty only when no source is named.
func (s Secret) Get(ctx context.Context) (string, error) {
	switch {
	case s.Env != "":
		if value := strings.TrimRight(os.Getenv(s.Env), "\r\n"); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("%s_env: the variable %s is not set: export it where nightmail starts, or use %[1]s_file", s.name, s.Env)
	case s.File != "":
		data, err := readSmallFile(s.File)
		if err != nil {
			return "", fmt.Errorf("%s_file: %w: put the secret there, on one line", s.name, err)
		}
		return firstLine(data, fmt.Errorf("%s_file: %s is empty: put the secret there, on one line", s.name, s.File))
	case s.Command != "":
		return s.run(ctx)
	}
	return s.value, nil
}

func (s Secret) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, secretCommandTimeout)
	defer cancel()
	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, "/bin/sh", "-c", s.Command)
	command.Dir, command.Stderr, command.WaitDelay = s.dir, &complaint, time.Second
	output, err := command.Output()
	// A password manager may leave an agent behind that holds the pipes open.
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s_command failed (%w, %.200q): run it in a shell to see why", s.name, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return firstLine(output, fmt.Errorf("%s_command printed nothing: it must print the secret on its first line", s.name))
}

func firstLine(data []byte, ifEmpty error) (string, error) {
	line, _, _ := strings.Cut(decodeText(data), "\n")
	if strings.TrimSpace(line) == "" {
		return "", ifEmpty
	}
	return line, nil
}

func (d decoder) finishSecrets(section reflect.Value, name string) error {
	var problems []error
	for _, field := range reflect.VisibleFields(section.Type()) {
		if field.Type != reflect.TypeFor[Secret]() {
			continue
		}
		if secret := section.FieldByIndex(field.Index).Addr().Interface().(*Secret); secret.IsSet() {
			secret.name, secret.dir = qualified(name, field.Tag.Get("toml")), d.dir
			problems = append(problems, secret.check())
		}
	}
	return errors.Join(problems...)
}

func (s Secret) check() error {
	if s.Env != "" && s.File != "" || (s.Env != "" || s.File != "") && s.Command != "" {
		return fmt.Errorf("%s_env, %[1]s_file and %[1]s_command are alternatives: keep only one", s.name)
	}
	if s.Env != "" && !variableName.MatchString(s.Env) {
		// The value is not shown, since it may be the secret itself.
		return fmt.Errorf(`%s_env takes the name of an environment variable, like "NIGHTMAIL_PASSWORD", without a $`, s.name)
	}
	return nil
}
