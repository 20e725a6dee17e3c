package timetable

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Rule says when answers are due. Its zero value knows only the subject's tags, in the machine's zone.
type Rule struct {
	// AnswerBy, if set, is the deadline of mail without a tag.
	AnswerBy Clock
	Zone     Zone
}

const longestWait = 366 * 24 * time.Hour

var (
	tagPattern  = regexp.MustCompile(`\[\s*(by|in)\s+([^\[\]]{1,40})\]`)
	spanPattern = regexp.MustCompile(
		`^(\d+(?:[.,]\d+)?|an?\s)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)[\s,]*(?:and\s+)?`)
)

// Deadline gives the time by which a mail that arrived at the given time is to be answered, or zero for none.
// A tag such as [by 9am], [by tomorrow 14:30], [by friday] or [in 1h 30m] comes before AnswerBy.
func (r Rule) Deadline(subject string, arrived time.Time) time.Time {
	// Phones put narrow and no-break spaces into times.
	subject = strings.Join(strings.Fields(strings.ToLower(subject)), " ")
	for _, tag := range tagPattern.FindAllStringSubmatch(subject, -1) {
		text := strings.TrimSpace(tag[2])
		if tag[1] == "by" {
			if at, ok := r.by(text, arrived); ok {
				return at
			}
		} else if span, ok := parseSpan(text); ok {
			return arrived.Add(span).In(r.Zone.Location())
		}
	}
	if r.AnswerBy.IsZero() {
		return time.Time{}
	}
	return r.AnswerBy.next(arrived, r.Zone)
}

// by reads a time of day, a day, or both in either order. A day alone means its morning.
func (r Rule) by(text string, arrived time.Time) (time.Time, bool) {
	days, weekly := -1, false
	var rest []string
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		switch weekday, isWeekday := parseWeekday(word); {
		case isWeekday:
			days, weekly = int(weekday-arrived.In(r.Zone.Location()).Weekday()+7)%7, true
		case word == "tomorrow":
			days = 1
		case word != "at" && word != "today" && word != "morning":
			rest = append(rest, word)
		}
	}
	clock, err := ParseClock(strings.Join(rest, " "))
	if len(rest) == 0 && (days >= 0 || text == "morning") {
		if clock, err = r.AnswerBy, nil; clock.IsZero() {
			clock = Clock{7 * 60, true}
		}
	}
	if err != nil {
		return time.Time{}, false
	}
	if days < 0 {
		return clock.next(arrived, r.Zone), true
	}
	if weekly && !clock.on(arrived, days, r.Zone).After(arrived) {
		days += 7
	}
	return clock.on(arrived, days, r.Zone), true
}

func parseWeekday(word string) (time.Weekday, bool) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(word) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), word) {
			return day, true
		}
	}
	return 0, false
}

func parseSpan(text string) (time.Duration, bool) {
	units := map[byte]float64{'d': 86400, 'h': 3600, 'm': 60, 's': 1}
	seconds := 0.0
	for text != "" {
		match := spanPattern.FindStringSubmatch(text)
		if match == nil {
			return 0, false
		}
		count, err := strconv.ParseFloat(strings.Replace(match[1], ",", ".", 1), 64)
		if err != nil {
			count = 1 // "an hour"
		}
		seconds += count * units[match[2][0]]
		text = text[len(match[0]):]
	}
	return time.Duration(seconds * float64(time.Second)), seconds > 0 && seconds <= longestWait.Seconds()
}
