// Package report prints the queue and its mail for a terminal. Whatever people or the model wrote is printed
// without control characters, so that it cannot steer the terminal or forge a line.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// Printer writes reports.
type Printer struct {
	Out io.Writer
	// Now is in the time zone that times are shown in.
	Now time.Time
}

// JSON prints a value on one line.
func (p Printer) JSON(value any) error {
	encoder := json.NewEncoder(p.Out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// page is a report in the making.
type page struct{ bytes.Buffer }

func (p *page) line(format string, args ...any) {
	p.WriteString(oneLine(fmt.Sprintf(format, args...)) + "\n")
}

// table aligns rows of cells. A row of one cell is a remark on the row above.
func (p *page) table(rows [][]string) {
	var aligned bytes.Buffer
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if len(row) > 1 {
			for _, cell := range row {
				fmt.Fprint(columns, oneLine(cell), "\t")
			}
			fmt.Fprintln(columns)
		}
	}
	columns.Flush()
	for _, row := range rows {
		if len(row) == 1 {
			p.line("     %s", row[0])
		} else {
			line, _ := aligned.ReadString('\n')
			p.WriteString(strings.TrimRight(line, " \n") + "\n")
		}
	}
}

func (p Printer) print(finished *page) error {
	_, err := finished.WriteTo(p.Out)
	return err
}

// printable keeps only line breaks and tabs of the control characters.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.IsControl(r) {
			return -1
		}
		return r
	}, text)
}

func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, text)
}

func shorten(text string) string {
	const most = 60
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

// when is as short as the distance from now allows.
func (p Printer) when(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	t = t.In(p.Now.Location())
	switch distance := t.Sub(p.Now).Abs(); {
	case t.Format(time.DateOnly) == p.Now.Format(time.DateOnly):
		return t.Format("15:04")
	case distance < 3*24*time.Hour:
		return t.Format("Mon 15:04")
	}
	return t.Format("2006-01-02 15:04")
}

func rate(tokensPerSecond float64) string {
	switch {
	case tokensPerSecond == 0:
		return "-"
	case tokensPerSecond >= 10:
		return fmt.Sprintf("%.0f/s", tokensPerSecond)
	}
	return fmt.Sprintf("%.2g/s", tokensPerSecond)
}
