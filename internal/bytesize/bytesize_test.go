package bytesize

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]Size{
		"12GiB": 12 << 30, " 1.5 gib ": 3 << 29, "500MB": 5e8, "8G": 8 << 30, "0": 0, "7B": 7,
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "12", "GiB", "-1GiB", "1,5GiB", "NaN GiB", "Inf GiB", "1e30TB", "3 parsecs"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %d; want an error", text, got)
		}
	}
}

func TestString(t *testing.T) {
	for size, want := range map[Size]string{0: "0B", 1023: "1023B", 1536: "1.5KiB", 12 << 30: "12GiB"} {
		if got := size.String(); got != want {
			t.Errorf("%d prints as %q; want %q", int64(size), got, want)
		}
	}
}
