// Package bytesize reads and writes sizes such as 12GiB.
package bytesize

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Size is a number of bytes.
type Size int64

// Binary units.
const (
	KiB = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var units = map[string]float64{
	"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": KiB, "mib": MiB, "gib": GiB, "tib": TiB,
	"k": KiB, "m": MiB, "g": GiB, "t": TiB,
}

// Parse reads a size. The unit is required, since a bare 12 would more likely mean GiB than bytes.
func Parse(text string) (Size, error) {
	trimmed := strings.TrimSpace(text)
	if trimmed == "0" {
		return 0, nil
	}
	digits := strings.TrimRightFunc(trimmed, unicode.IsLetter)
	unit, known := units[strings.ToLower(trimmed[len(digits):])]
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if !known || err != nil || !(number >= 0 && number*unit < math.MaxInt64) {
		return 0, fmt.Errorf("%q is not a size: write a number and a unit, like 12GiB or 500MB", text)
	}
	return Size(number * unit), nil
}

// UnmarshalText lets flags and config keys hold a Size.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// String rounds to a tenth of the largest binary unit that fits.
func (s Size) String() string {
	value, unit := float64(s), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if math.Abs(value) < 1024 {
			break
		}
		value, unit = value/1024, larger
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}
