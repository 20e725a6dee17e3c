package timetable

import (
	"encoding"
	"strings"
	"testing"
	"time"
)

func set(t testing.TB, value encoding.TextUnmarshaler, text string) {
	t.Helper()
	if err := value.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
}

const layout = "2006-01-02 15:04 -07"

func instant(t testing.TB, text string) time.Time {
	t.Helper()
	at, err := time.Parse(layout, text)
	if err != nil && text != "" {
		t.Fatal(err)
	}
	return at
}

func TestSubjectTags(t *testing.T) {
	var rule Rule
	set(t, &rule.Zone, "Europe/Berlin")
	arrived := instant(t, "2026-06-10 22:00 +02") // A Wednesday.
	for subject, want := range map[string]string{
		"[by 9am] Tax":                 "2026-06-11 09:00 +02",
		"Re: Tax [BY 9:30\u202fA.M.]":  "2026-06-11 09:30 +02",
		"[high][ by 11pm ]":            "2026-06-10 23:00 +02",
		"[by 12am]":                    "2026-06-11 00:00 +02",
		"[by 12pm]":                    "2026-06-11 12:00 +02",
		"[by noon]":                    "2026-06-11 12:00 +02",
		"[by 22:00]":                   "2026-06-11 22:00 +02",
		"[by 7.15]":                    "2026-06-11 07:15 +02",
		"[by morning]":                 "2026-06-11 07:00 +02",
		"[by 11pm tomorrow]":           "2026-06-11 23:00 +02",
		"[by Fri, 14:30]":              "2026-06-12 14:30 +02",
		"[by wednesday]":               "2026-06-17 07:00 +02",
		"[in 2h]":                      "2026-06-11 00:00 +02",
		"[in 1.5 hours]":               "2026-06-10 23:30 +02",
		"[in 1h30m]":                   "2026-06-10 23:30 +02",
		"[in an hour and 5 min]":       "2026-06-10 23:05 +02",
		"[in 120s]":                    "2026-06-10 22:02 +02",
		"[in German] poem [in 2 days]": "2026-06-12 22:00 +02",
		"by 9am, in 2h":                "",
		"[by Alice] [by 25:00] [by 13pm] [by 9:75] [by 2026] [by 1984]": "",
		"[in 2 months] [in 0h] [in 99999999999999999999h] [in 5]":       "",
	} {
		if got := rule.Deadline(subject, arrived); !got.Equal(instant(t, want)) {
			t.Errorf("%q: %v, want %s", subject, got, want)
		}
	}
}

func TestAnswerByAcrossClockChanges(t *testing.T) {
	for _, c := range []struct{ zone, by, arrived, want string }{
		{"Europe/Berlin", "07:00", "2026-03-28 22:00 +01", "2026-03-29 07:00 +02"},
		{"Europe/Berlin", "07:00", "2026-10-24 22:00 +02", "2026-10-25 07:00 +01"},
		{"Europe/Berlin", "07:00", "2026-06-11 07:00 +02", "2026-06-12 07:00 +02"},
		// A skipped time means the moment of the skip, and a repeated one its first coming.
		{"Europe/Berlin", "02:30", "2026-03-28 22:00 +01", "2026-03-29 03:00 +02"},
		{"Europe/Berlin", "02:30", "2026-10-24 22:00 +02", "2026-10-25 02:30 +02"},
		{"America/New_York", "02:30", "2026-03-07 22:00 -05", "2026-03-08 03:00 -04"},
		{"America/New_York", "01:30", "2026-10-31 22:00 -04", "2026-11-01 01:30 -04"},
		{"America/Santiago", "00:00", "2026-09-05 22:00 -04", "2026-09-06 01:00 -03"},
		{"Pacific/Kiritimati", "07:00", "2026-06-10 12:00 +00", "2026-06-11 07:00 +14"},
	} {
		var rule Rule
		set(t, &rule.Zone, c.zone)
		set(t, &rule.AnswerBy, c.by)
		if got := rule.Deadline("", instant(t, c.arrived)); !got.Equal(instant(t, c.want)) {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestHoursAcrossMidnightAndAClockChange(t *testing.T) {
	var hours Hours
	set(t, &hours.Zone, "Europe/Berlin")
	set(t, &hours.Span, "10pm – 07:00")
	noon, twoDaysOn := instant(t, "2026-03-28 12:00 +01"), instant(t, "2026-03-30 06:00 +02")
	if got := hours.Opens(noon); !got.Equal(instant(t, "2026-03-28 22:00 +01")) || !hours.Opens(twoDaysOn).Equal(twoDaysOn) {
		t.Errorf("opens at %v", got)
	}
	if got := hours.Between(noon, twoDaysOn); got != 16*time.Hour || hours.Between(twoDaysOn, noon) != 0 {
		t.Errorf("%v between", got)
	}
	if got := hours.After(noon, 16*time.Hour); !got.Equal(twoDaysOn) {
		t.Errorf("ends at %v", got)
	}
}

func TestHoursFarAhead(t *testing.T) {
	// Past a zone's table of changes, its rule is worked out year by year.
	var hours Hours
	set(t, &hours.Zone, "America/New_York")
	set(t, &hours.Span, "09:00-10:00")
	from := instant(t, "2039-12-01 12:00 -05")
	if got := hours.Between(from, from.AddDate(0, 0, 800)); got != 800*time.Hour {
		t.Error(got)
	}
}

func TestBadSettingsNameTheirCure(t *testing.T) {
	for text, value := range map[string]encoding.TextUnmarshaler{"7 o'clock": &Clock{}, "Berlin": &Zone{}, "22:00": &Span{}} {
		if err := value.UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), "write it like") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzDeadline(f *testing.F) {
	f.Add("[by tomorrow 9:30 pm]", int64(1774735200))
	f.Add("[in 1,5h 2m]", int64(0))
	var rule Rule
	set(f, &rule.Zone, "Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, subject string, seconds int64) {
		arrived := time.Unix(seconds%(1<<33), 0)
		if got := rule.Deadline(subject, arrived); !got.IsZero() && (got.Before(arrived) || got.Sub(arrived) > longestWait) {
			t.Errorf("%v from %v", got, arrived)
		}
	})
}
