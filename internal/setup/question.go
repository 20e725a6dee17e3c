package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"nightmail/internal/config"
	"nightmail/internal/prompt"
)

// question is asked unless its flag has given an answer.
type question struct {
	flag, text string
	// intro is shown before asking.
	intro string
	// fallback is the answer to an empty line or the end of the input. Without one an answer is required.
	fallback string
	// accept may be nil.
	accept func(answer string) error
}

func (i *Interview) ask(ctx context.Context, answer *string, q question) (err error) {
	asking := *answer == ""
	if asking && q.intro != "" {
		fmt.Fprintf(i.Out, "\n%s\n", q.intro)
	}
	for {
		if asking {
			*answer, err = i.Asker.Line(ctx, q.text, q.fallback)
			if errors.Is(err, prompt.ErrNoAnswer) && *answer == "" {
				return fmt.Errorf("%s is missing: give it as a flag, or answer at a terminal", q.flag)
			}
			if err = unlessEnded(err); err != nil {
				return err
			}
		}
		if err = q.check(*answer); err == nil {
			return nil
		}
		if !asking || !i.Asker.Interactive() {
			return fmt.Errorf("%s: %w", q.flag, err)
		}
		fmt.Fprintln(i.Out, err)
	}
}

func (q question) check(answer string) error {
	if answer == "" {
		return errors.New("this needs an answer")
	}
	if q.accept == nil {
		return nil
	}
	return q.accept(answer)
}

// secret asks for one, to be kept in a file. An empty answer is none.
func (i *Interview) secret(ctx context.Context, file, text string) error {
	secret, err := i.Asker.Secret(ctx, text)
	if delete(i.secrets, file); strings.TrimSpace(secret) != "" {
		i.secrets[file] = secret
	}
	return unlessEnded(err)
}

func (i *Interview) confirm(ctx context.Context, text, fallback string) (bool, error) {
	answer, err := i.Asker.Line(ctx, text, fallback)
	err = unlessEnded(err)
	return err == nil && strings.HasPrefix(strings.ToLower(answer), "y"), err
}

func unlessEnded(err error) error {
	if errors.Is(err, prompt.ErrNoAnswer) {
		return nil
	}
	return err
}

// valid has the config's own rules judge one value.
func valid[T string | []string](section, key string, value T) error {
	d := &document{}
	d.section(section, "")
	set(d, key, value, "")
	_, err := config.Parse([]byte(d.String()), "")
	return errors.Unwrap(err)
}
