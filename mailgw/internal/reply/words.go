package reply

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Literal makes text stand for itself, on one line, in Markdown.
func Literal(text string) string {
	var out strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if strings.ContainsRune("\\`*_[]<>&|~$#!", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

// Count writes "1 token" or "12,345 tokens".
func Count(n int, noun string) string {
	digits := strconv.Itoa(n)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	if n != 1 {
		noun += "s"
	}
	return digits + " " + noun
}

func duration(d time.Duration) string {
	minutes := int(d.Round(time.Minute).Minutes())
	switch {
	case d < 90*time.Second:
		return fmt.Sprintf("%d s", max(1, int(d.Round(time.Second).Seconds())))
	case minutes < 60:
		return fmt.Sprintf("%d min", minutes)
	case minutes%60 == 0:
		return fmt.Sprintf("%d h", minutes/60)
	case minutes < 72*60:
		return fmt.Sprintf("%d h %d min", minutes/60, minutes%60)
	}
	return Count(minutes/(24*60), "day")
}

// moment names the day, since mail is read at any time, and the zone, since it is read anywhere.
func (w Writer) moment(t time.Time) string {
	return t.In(w.Zone).Format("Mon 2 Jan, 15:04 MST")
}

func (w Writer) expected(t time.Time) string {
	return fmt.Sprintf("%s (in about %s)", w.moment(t), duration(t.Sub(w.Now())))
}

func shorten(text string, maxRunes int) string {
	runes := 0
	for at := range text {
		if runes++; runes > maxRunes {
			return text[:at] + "…"
		}
	}
	return text
}
