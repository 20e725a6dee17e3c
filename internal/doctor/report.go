// Package doctor checks a set-up without changing it, and says how to mend what is wrong.
package doctor

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Level is how a check came out.
type Level string

// The levels. Only a failure keeps mail from being answered.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failed  Level = "failed"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Report collects findings.
type Report struct {
	Findings []Finding `json:"findings"`
	// Live, if set, is shown each finding as it is made, since some checks wait for a server.
	Live io.Writer `json:"-"`
}

// Failures counts the findings that failed.
func (r *Report) Failures() (n int) {
	for _, f := range r.Findings {
		if f.Level == Failed {
			n++
		}
	}
	return n
}

func (r *Report) pass(check, format string, args ...any) {
	r.add(Finding{Check: check, Level: OK, Detail: fmt.Sprintf(format, args...)})
}

func (r *Report) warn(check, detail, remedy string) { r.add(Finding{check, Warning, detail, remedy}) }

// Require records a failure if there is an error, and reports whether there was none.
func (r *Report) Require(check string, err error, remedy string) bool {
	if err != nil {
		r.add(Finding{check, Failed, err.Error(), remedy})
	}
	return err == nil
}

func (r *Report) add(f Finding) {
	r.Findings = append(r.Findings, f)
	if r.Live == nil {
		return
	}
	const indent = "\n                     "
	text := f.Detail
	if f.Remedy != "" {
		text += "\nTo fix: " + f.Remedy
	}
	// Servers and senders choose some of these words, and must not steer the terminal.
	text = strings.Map(func(c rune) rune {
		if c != '\n' && unicode.In(c, unicode.Cc, unicode.Bidi_Control) {
			return ' '
		}
		return c
	}, text)
	fmt.Fprintf(r.Live, "%-8s %-11s %s\n", f.Level, f.Check, strings.ReplaceAll(text, "\n", indent))
}
