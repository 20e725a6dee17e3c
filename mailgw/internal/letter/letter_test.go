package letter

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-message/mail"
	"pgregory.net/rapid"

	incoming "nightmail/mailgw/internal/message"
)

func sample() Letter {
	return Letter{
		ID: "nm.abc@example.net", From: incoming.Address{Name: "Kimi", Address: "bot@example.net"}, Date: time.Unix(1e9, 0),
		Heading: Heading{
			Subject: "Re: Größe", Parent: "question@example.org", Ancestors: []string{"root@example.org"},
			To: []incoming.Address{{Name: "Smith, Alice", Address: "alice@example.org"}},
			Cc: []incoming.Address{{Address: "bob@bücher.example"}, {Address: "carol c@example.com"}},
		},
		Text: "Groß.\n" + strings.Repeat("long ", 400), HTML: "<p>Groß.</p>", Reasoning: "Hmm.",
	}
}

func read(t rapid.TB, l Letter) (*mail.Reader, []byte) {
	raw, err := l.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	reader, err := mail.CreateReader(bytes.NewReader(raw))
	if err != nil {
		t.Fatalf("%v in\n%s", err, raw)
	}
	return reader, raw
}

func TestALetterReadsBack(t *testing.T) {
	l := sample()
	reader, raw := read(t, l)
	for field, want := range map[string]string{
		"Subject": l.Subject, "Message-Id": "<nm.abc@example.net>", "In-Reply-To": "<question@example.org>",
		"References": "<root@example.org> <ref.nm.abc@example.net> <question@example.org>", "Auto-Submitted": "auto-replied",
		"To": `"Smith, Alice" <alice@example.org>`, "Cc": `<bob@xn--bcher-kva.example>, <"carol c"@example.com>`,
	} {
		if got, _ := reader.Header.Text(field); got != want {
			t.Errorf("%s: %q, want %q", field, got, want)
		}
	}
	for _, want := range []string{l.Text, l.HTML, l.Reasoning} {
		part, err := reader.NextPart()
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(part.Body); strings.ReplaceAll(string(got), "\r\n", "\n") != want {
			t.Errorf("part %q, want %q", got, want)
		}
	}
	if bytes.ContainsFunc(raw, func(r rune) bool { return r > '~' }) {
		t.Error("the letter is not in seven bits")
	}
	if want := []string{"alice@example.org", "bob@xn--bcher-kva.example", `"carol c"@example.com`}; !slices.Equal(l.Recipients(), want) {
		t.Errorf("envelope %q", l.Recipients())
	}
}

func TestNoTextBreaksAHeader(t *testing.T) {
	pieces := []string{"\r\nBcc: x@example.org", "\n\n", "\r", "\x00", "\u2028", "é", "\xff", " ", "<", ">", `"`, ",", "=?utf-8?q?=0A?=", strings.Repeat("x", 600)}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5), func(p []string) string { return "a" + strings.Join(p, "") })
	rapid.Check(t, func(t *rapid.T) {
		l := sample()
		l.Subject, l.To[0].Name, l.Parent = text.Draw(t, "subject"), text.Draw(t, "name"), text.Draw(t, "parent")
		l.Ancestors = []string{text.Draw(t, "ancestor")}
		reader, raw := read(t, l)
		subject, _ := reader.Header.Subject()
		to, err := reader.Header.AddressList("To")
		if reader.Header.Has("Bcc") || !reader.Header.Has("Auto-Submitted") || subject != oneLine(l.Subject, maxSubjectRunes) ||
			err != nil || len(to) != 1 || to[0].Address != "alice@example.org" {
			t.Fatalf("%v in\n%s", err, raw)
		}
		for line := range bytes.Lines(raw) {
			if len(line) > 1000 || !bytes.HasSuffix(line, []byte("\r\n")) {
				t.Fatalf("bad line %q", line)
			}
		}
	})
}

func TestALongThreadKeepsItsFirstAndNewestReferences(t *testing.T) {
	m := &incoming.Message{}
	for i := range 100 {
		m.References = append(m.References, fmt.Sprint(i, "@example.org"))
	}
	ids := Ancestors(m)
	if len(ids) != maxAncestors || ids[0] != "0@example.org" || ids[len(ids)-1] != "99@example.org" {
		t.Errorf("%q", ids)
	}
}
