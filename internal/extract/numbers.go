package extract

import (
	"encoding/xml"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A numberStyle is the part of a cell's format that changes what its number means.
type numberStyle uint8

const (
	plainNumber numberStyle = iota
	percentage
	date
	duration
)

func (o *office) numberStyles(part string) ([]numberStyle, error) {
	codes := map[string]string{}
	var styles []numberStyle
	inCellStyles := false
	err := o.walk(part, func(token xml.Token) {
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == "cellXfs" {
			inCellStyles = false
		}
		switch start, _ := token.(xml.StartElement); start.Name.Local {
		case "numFmt":
			codes[attribute(start, "numFmtId")] = attribute(start, "formatCode")
		case "cellXfs":
			inCellStyles = true
		case "xf":
			if id := attribute(start, "numFmtId"); inCellStyles {
				styles = append(styles, styleOf(id, codes[id]))
			}
		}
	})
	return styles, err
}

// formatLiteral matches what a format code only prints: quoted and escaped text, colours, currencies.
var formatLiteral = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general`)

// styleOf knows the built-in formats of ECMA-376, 18.8.30 by id, and others by their code.
func styleOf(id, code string) numberStyle {
	n, _ := strconv.Atoi(id)
	if code != "" {
		n = 0
	}
	code = formatLiteral.ReplaceAllString(strings.ReplaceAll(strings.ToLower(code[:min(len(code), 255)]), "[h]", "h"), "")
	switch {
	case n == 9, n == 10, strings.Contains(code, "%"):
		return percentage
	case n >= 18 && n <= 21, n >= 45 && n <= 47, strings.ContainsAny(code, "hs") && !strings.ContainsAny(code, "yd"):
		return duration
	case n >= 14 && n <= 22, n >= 27 && n <= 36, n >= 50 && n <= 58, strings.ContainsAny(code, "ymd"):
		return date
	}
	return plainNumber
}

func (s numberStyle) format(value string, date1904 bool) string {
	number, err := strconv.ParseFloat(value, 64)
	if err != nil {
		return value
	}
	const lastDay = 2958465 // 9999-12-31
	seconds, inCalendar := int64(math.Round(number*86400)), number >= 0 && number <= lastDay
	switch {
	case s == percentage:
		return shortest(number*100) + "%"
	case s == duration && inCalendar:
		return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	case s == date && inCalendar:
		epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
		if date1904 {
			epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
		}
		return strings.TrimSuffix(time.Unix(epoch.Unix()+seconds, 0).UTC().Format(time.DateTime), " 00:00:00")
	case strings.Contains(value, "."):
		return shortest(number)
	}
	return value
}

// shortest keeps the 15 digits that Excel shows, and so hides the noise of binary fractions.
func shortest(number float64) string {
	return strconv.FormatFloat(number, 'g', 15, 64)
}
