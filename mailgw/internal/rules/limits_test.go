package rules

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"nightmail/internal/extract"
	"nightmail/mailgw/internal/message"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// limits make a mail with n of something, which is answered at the limit and not beyond it.
var limits = []struct {
	name   string
	limit  int
	reason string
	mail   func(n int) []byte
}{
	{"size", 63, "the limit is 64 MiB", func(n int) []byte {
		return mailOf(multiple, "--b\n\nWhy?\n--b\nContent-Type: a/b\n\n"+strings.Repeat("\x00", n<<20))
	}},
	{"header", 4990, "5000 fields", func(n int) []byte { return mailOf(strings.Repeat("X: y\n", n+n/4991*10), "Why?") }},
	{"parts", 999, "more than 1000 parts", func(n int) []byte { return mailOf(multiple, strings.Repeat("--b\n\nWhy?\n", n)) }},
	{"nesting", 29, "more than 30 deep", func(n int) []byte {
		return mailOf(multiple, "--b\n"+numbered("Content-Type: multipart/mixed; boundary=%[1]d\n\n--%[1]d\n", n)+"\nWhy?")
	}},
	{"text", 2 << 14, "longer than 2MiB", func(n int) []byte { return mailOf("", strings.Repeat(strings.Repeat("Why ", 15)+"so?\n", n)) }},
	{"HTML", 250_000, "250000 tags", func(n int) []byte { return mailOf("Content-Type: text/html", strings.Repeat("<b>a", n)) }},
	{"HTML in parts", 250, "250000 tags", func(n int) []byte {
		return mailOf(multiple, strings.Repeat("--b\nContent-Type: text/html\n\n"+strings.Repeat("<b>a", 1000)+"\n", n))
	}},
	{"recipients", 999, "1001 recipients", func(n int) []byte { return mailOf("Cc: "+numbered("p%d@example.com,", n), "Why?") }},
}

// judge also gives all the bytes allocated meanwhile, which bound the memory in use.
func judge(t testing.TB, raw []byte) (Decision, uint64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d, err := Decide(t.Context(), message.Parse(raw), testPolicy(), Thread{Known: []string{"Why so?"}})
	runtime.ReadMemStats(&after)
	if err != nil {
		t.Fatal(err)
	}
	return d, after.TotalAlloc - before.TotalAlloc
}

func TestLimits(t *testing.T) {
	for _, l := range limits {
		if d, _ := judge(t, l.mail(l.limit)); d.Action != Answer {
			t.Errorf("%s at the limit: %s, because %s", l.name, d.Action, d.Reason)
		}
		d, allocated := judge(t, l.mail(l.limit+1))
		if d.Action == Answer || !strings.Contains(d.Reason, l.reason) || len(d.Cc) > 0 || allocated > 130e6 {
			t.Errorf("%s past the limit: %s, because %s, in %d bytes", l.name, d.Action, d.Reason, allocated)
		}
	}
}

func TestAnswersGoToTheFirstHundred(t *testing.T) {
	for named, leftOut := range map[int]int{99: 0, 100: 1, 450: 351} {
		d := decide(t, "Cc: "+numbered("p%d@example.com,", named)+"P0@example.com", "Why?", Thread{})
		if d.Action != Answer || len(d.To) != 1 || len(d.Cc) != 99 || d.Cc[98].Address != "p98@example.com" || d.LeftOut != leftOut {
			t.Errorf("%d on Cc: %s to %d and %d, leaving out %d", named, d.Action, len(d.To), len(d.Cc), d.LeftOut)
		}
	}
}

func TestOutOfTimeOnlyDocumentsAreSkipped(t *testing.T) {
	content, err := message.Parse(mailOf(multiple, picture("a.png", 9, 9)+"--b\nContent-Type: text/csv\n\n1,2")).Content()
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	files := fileReader{seesImages: true, textLeft: maxFileText, time: extract.Budget{Left: maxReadCPU}}
	files.readAll(ctx, content.Files, 0)
	if got := files.attachments; err != nil || !strings.Contains(got[0].Why, "together took too long") || !got[1].Read {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestLimitsOnAttachmentsOnlySkip(t *testing.T) {
	const file = "--b\nContent-Type: text/plain; name=a.txt\n\n"
	for want, parts := range map[string]string{
		"only the first 100 attachments": strings.Repeat(file+"a\n", maxFiles+1),
		"2MiB of text":                   strings.Repeat(file+strings.Repeat("a", maxFileText/2+1)+"\n", 3),
		"read 5 deep":                    "--b\n" + strings.Repeat("Content-Type: message/rfc822\n\n", 1000),
	} {
		d := decide(t, multiple, "--b\n\nWhy?\n"+parts, Thread{})
		if last := d.Attachments[len(d.Attachments)-1]; d.Action != Answer || last.Read || !strings.Contains(last.Why, want) || !d.Attachments[0].Read {
			t.Errorf("%s: %s, %+v", want, d.Action, last)
		}
	}
}

// BenchmarkLimits times each refusal, and the largest mail that is still answered.
func BenchmarkLimits(b *testing.B) {
	for _, l := range limits {
		for _, n := range []int{l.limit, l.limit + 1} {
			b.Run(fmt.Sprint(l.name, "/", n), func(b *testing.B) {
				for raw := l.mail(n); b.Loop(); {
					judge(b, raw)
				}
			})
		}
	}
}

// BenchmarkWorstCases repeats what costs most. Four times the size should take four times as long.
func BenchmarkWorstCases(b *testing.B) {
	const html = "Content-Type: text/html"
	for _, c := range []struct{ name, header, unit string }{
		{"empty lines", "", "\n"},
		{"answers between quotes", inReply, "> Why so?\nAlice\n"},
		{"quoted lines", inReply, "> a\n"},
		{"attributions", inReply, "> On 2 March 2026 at 9:12, Bob <bob@example.com> said\n> x:\n"},
		{"header lines", inReply, "To: a\n"},
		{"rules", "", "-----a"},
		{"names", inGroup, "a kimi "},
		{"fences", "", "```a\n"},
		{"near boundaries", multiple, "--bb\n"},
		{"quoted-printable", "Content-Transfer-Encoding: quoted-printable", "=  "},
		{"unknown charset", "", "\xe9a"},
		{"nested quotes", html, "<blockquote>a<br>"},
		{"nested tables", html, "<table><tr><td>a<td>"},
		{"unmatched tags", html, "<b></i><p>abcd"},
		{"links", html, "<a href=http://a>b"},
		{"attributes", html, "<a b c "},
	} {
		for _, size := range []int{250 << 10, 1000 << 10} {
			b.Run(fmt.Sprint(c.name, "/", size>>10, "KiB"), func(b *testing.B) {
				for raw := mailOf(c.header, strings.Repeat(c.unit, size/len(c.unit))); b.Loop(); {
					_, _ = Decide(b.Context(), message.Parse(raw), testPolicy(), Thread{Joined: true, Known: []string{"Why so?"}})
				}
			})
		}
	}
}

func BenchmarkOrdinaryMail(b *testing.B) {
	raw := mailOf(inGroup, "Kimi, is the deposit clause normal?\n\nKind regards\nAlice Archer\n\nOn 2 March 2026 at 9:12, Bob <bob@example.com> wrote:\n"+
		strings.Repeat("> The deposit is three months of rent, and is held for ninety days.\n", 40))
	for b.Loop() {
		_, _ = Decide(b.Context(), message.Parse(raw), testPolicy(), Thread{})
	}
}
