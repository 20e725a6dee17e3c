package timetable

import (
	"fmt"
	"strings"
	"time"
)

// Span is a part of every day, which may cross midnight. Its zero value is the whole day.
type Span struct {
	from, to Clock
}

func (s Span) String() string {
	if s.from.IsZero() {
		return ""
	}
	return s.from.String() + "-" + s.to.String()
}

// MarshalText writes "22:00-07:00", or nothing for the whole day.
func (s Span) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads two times of day around a dash, or nothing.
func (s *Span) UnmarshalText(text []byte) error {
	if *s = (Span{}); len(text) == 0 {
		return nil
	}
	first, second, _ := strings.Cut(strings.NewReplacer("–", "-", " to ", "-").Replace(string(text)), "-")
	from, fromErr := ParseClock(first)
	to, toErr := ParseClock(second)
	if fromErr != nil || toErr != nil {
		return fmt.Errorf(`%q is not a span of hours; write it like "22:00-07:00"`, text)
	}
	if from != to {
		*s = Span{from, to}
	}
	return nil
}

// Hours are when work may be done. The zero value is always.
type Hours struct {
	Span Span `json:"span,omitzero"`
	Zone Zone `json:"zone,omitzero"`
}

// window gives what is left at t of the current span, or the next one.
func (h Hours) window(t time.Time) (start, end time.Time) {
	overnight := 0
	if h.Span.to.minute < h.Span.from.minute {
		overnight = 1
	}
	for days := -1; ; days++ {
		start, end = h.Span.from.on(t, days, h.Zone), h.Span.to.on(t, days+overnight, h.Zone)
		if start.Before(t) {
			start = t
		}
		if end.After(start) {
			return start, end
		}
	}
}

// Opens gives the first working moment from t on, which is t itself within the hours.
func (h Hours) Opens(t time.Time) time.Time {
	if h.Span != (Span{}) {
		t, _ = h.window(t)
	}
	return t
}

// Between gives the working time from one instant to another, and zero if that is past.
func (h Hours) Between(from, to time.Time) time.Duration {
	if h.Span == (Span{}) {
		return max(to.Sub(from), 0)
	}
	var total time.Duration
	for {
		start, end := h.window(from)
		if !to.After(end) {
			return total + max(to.Sub(start), 0)
		}
		total += end.Sub(start)
		from = end
	}
}

// After gives the instant at which so much working time has passed since t.
func (h Hours) After(t time.Time, work time.Duration) time.Time {
	if h.Span == (Span{}) {
		return t.Add(work)
	}
	for {
		start, end := h.window(t)
		if work <= end.Sub(start) {
			return start.Add(work)
		}
		work -= end.Sub(start)
		t = end
	}
}
