// Package timetable turns times of day into instants: deadlines and working hours, in a time zone and
// across its daylight-saving changes.
package timetable

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Zone names must work where the system has no zone files.
)

// Clock is a time of day. Its zero value is unset, which is not midnight.
type Clock struct {
	minute int
	set    bool
}

var clockPattern = regexp.MustCompile(`^(\d{1,2})(?:[:.h](\d{2}))?\s*(?:([ap])\.?m?\.?)?$`)

// ParseClock reads "07:00", "7", "9am", "9:30 p.m.", "noon" or "midnight".
func ParseClock(text string) (Clock, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	switch clean {
	case "noon":
		return Clock{12 * 60, true}, nil
	case "midnight", "24:00":
		return Clock{0, true}, nil
	}
	if match := clockPattern.FindStringSubmatch(clean); match != nil {
		hour, _ := strconv.Atoi(match[1])
		minute, _ := strconv.Atoi(match[2])
		valid := hour < 24 && minute < 60
		if half := match[3]; half != "" {
			valid = valid && hour >= 1 && hour <= 12
			hour %= 12
			if half == "p" {
				hour += 12
			}
		}
		if valid {
			return Clock{hour*60 + minute, true}, nil
		}
	}
	return Clock{}, fmt.Errorf(`%q is not a time of day; write it like "07:00"`, text)
}

// IsZero reports whether the clock is unset.
func (c Clock) IsZero() bool { return !c.set }

func (c Clock) String() string {
	if !c.set {
		return ""
	}
	return fmt.Sprintf("%02d:%02d", c.minute/60, c.minute%60)
}

// MarshalText writes "07:00", or nothing for an unset clock.
func (c Clock) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads what ParseClock does, or nothing.
func (c *Clock) UnmarshalText(text []byte) (err error) {
	if *c = (Clock{}); len(text) > 0 {
		*c, err = ParseClock(string(text))
	}
	return err
}

// on gives the instant at which the zone's clocks first show c or later, days after t's date there.
func (c Clock) on(t time.Time, days int, zone Zone) time.Time {
	year, month, day := t.In(zone.Location()).Date()
	shown := time.Date(year, month, day+days, 0, c.minute, 0, 0, time.UTC)
	// time.Date leaves open what a skipped or repeated time means, so try the offsets on either side of it.
	underOffsetAt := func(near time.Duration) time.Time {
		_, offset := shown.Add(near).In(zone.Location()).Zone()
		return shown.Add(-time.Duration(offset) * time.Second).In(zone.Location())
	}
	old, current := underOffsetAt(-24*time.Hour), underOffsetAt(24*time.Hour)
	for _, at := range []time.Time{old, current} {
		if at.Hour()*60+at.Minute() == c.minute {
			return at
		}
	}
	skip, _ := old.ZoneBounds()
	return skip
}

// next gives the first instant after t at which it is c o'clock.
func (c Clock) next(t time.Time, zone Zone) time.Time {
	for days := 0; ; days++ {
		if at := c.on(t, days, zone); at.After(t) {
			return at
		}
	}
}

// Zone is a time zone. Its zero value is the machine's.
type Zone struct {
	location *time.Location
}

// Location returns the zone for package time.
func (z Zone) Location() *time.Location {
	if z.location == nil {
		return time.Local
	}
	return z.location
}

// MarshalText writes the zone's name, or nothing for the machine's.
func (z Zone) MarshalText() ([]byte, error) {
	if z.location == nil {
		return nil, nil
	}
	return []byte(z.location.String()), nil
}

// UnmarshalText reads a name such as "Europe/Berlin", or nothing.
func (z *Zone) UnmarshalText(text []byte) error {
	if *z = (Zone{}); len(text) == 0 {
		return nil
	}
	location, err := time.LoadLocation(string(text))
	if err != nil {
		return fmt.Errorf(`%q is not a time zone; write it like "Europe/Berlin"`, text)
	}
	z.location = location
	return nil
}
