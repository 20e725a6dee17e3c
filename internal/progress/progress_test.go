package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestQuickWorkShowsNothing(t *testing.T) {
	var out strings.Builder
	bar := New(&out, "Loading", 10, "tokens")
	bar.Add(10)
	bar.Close()
	bar.Close()
	if out.Len() > 0 {
		t.Errorf("got %q", out.String())
	}
}

func TestPipeGetsSparseLinesAndResumedWorkIsNoRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		bar := New(&out, "Pulling", 0, Bytes)
		bar.Set(5<<30, 10<<30)
		time.Sleep(time.Second / 2)
		for range 40 {
			bar.Add(10 << 20)
			time.Sleep(time.Second)
		}
		bar.Close()
		want := "Pulling: 52% 5.3GiB of 10GiB, 10MiB/s, 8m02s left\nPulling: 53% 5.4GiB of 10GiB, 9.9MiB/s\n"
		if out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}

func TestTerminalLineIsRedrawnAndNeverWraps(t *testing.T) {
	for _, columns := range []int{20, 60, 120} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			bar := &Bar{out: &out, label: "Reading", unit: "tokens", columns: func() int { return columns }}
			bar.start()
			for done := range int64(4) {
				bar.Set(done+1, 4)
				time.Sleep(time.Second)
			}
			bar.Close()
			text := strings.ReplaceAll(out.String(), "\x1b[K", "")
			if strings.Count(text, "\n") != 1 || !strings.Contains(text, "100%") {
				t.Errorf("got %q", text)
			}
			for line := range strings.SplitSeq(strings.TrimSpace(text), "\r") {
				if len(line) >= columns {
					t.Errorf("%q does not fit %d columns", line, columns)
				}
			}
		})
	}
}
