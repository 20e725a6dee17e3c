package quotes

import (
	"os"
	"strings"
	"testing"
)

type sample struct {
	name, text string
	marks      []string
}

func samples(t testing.TB) []sample {
	data, err := os.ReadFile("testdata/bodies.txt")
	if err != nil {
		t.Fatal(err)
	}
	var all []sample
	for _, entry := range strings.Split(string(data), "\n== ")[1:] {
		lines := strings.Split(strings.TrimSuffix(entry, "\n"), "\n")
		s := sample{name: lines[0]}
		for _, line := range lines[1:] {
			mark, text, _ := strings.Cut(line, " ")
			s.marks, s.text = append(s.marks, mark), s.text+text+"\n"
		}
		all = append(all, s)
	}
	return all
}

func collapse(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestClientsAndLanguages(t *testing.T) {
	for _, s := range samples(t) {
		var text, prompt string
		for i, line := range strings.Split(strings.TrimSuffix(s.text, "\n"), "\n") {
			if s.marks[i] == "N" {
				text += line + "\n"
			}
			if s.marks[i] != "S" {
				prompt += line + "\n"
			}
		}
		body := Split(s.text, Origin{Sender: "Archer, Alice", Reply: !strings.HasSuffix(s.name, "(new)")})
		if collapse(body.New()) != collapse(text) {
			t.Errorf("%s: the new text is %q, want %q", s.name, body.New(), text)
		}
		if collapse(body.Unknown(nil)) != collapse(prompt) {
			t.Errorf("%s: the prompt is %q, want %q", s.name, body.Unknown(nil), prompt)
		}
	}
}

func TestARemarkIsNoStockSignature(t *testing.T) {
	for line, stock := range map[string]bool{
		"Sent from Outlook it works fine":                                       false,
		"Sent from my phone, the link is broken":                                false,
		"Sent from home, not from Outlook":                                      false,
		"Sent via Gmail it bounces.":                                            false,
		"Envoyé de mon iPhone ça marche":                                        false,
		"Obtener los contactos de Outlook":                                      false,
		"Sent from Outlook":                                                     true,
		"sent from my iphone":                                                   true,
		"Sent from Mail for Windows 10":                                         true,
		"Sent from my T-Mobile 4G LTE device":                                   true,
		"Sent from the all new AOL app for iOS":                                 true,
		"Sent from my phone, please excuse my typos":                            true,
		"Enviado desde mi iPhone":                                               true,
		"Inviato dal mio dispositivo Samsung":                                   true,
		"Obtenir Outlook pour Android":                                          true,
		"Diese Nachricht wurde von meinem Android-Gerät mit K-9 Mail gesendet.": true,
	} {
		if got := Split("Why?\n\n"+line, Origin{}).New(); (got == "Why?") != stock {
			t.Errorf("%q: the new text is %q", line, got)
		}
	}
}

func TestQuotesGluedToTheText(t *testing.T) {
	for _, text := range []string{
		"Why?    On Monday, March 2, 2026 at 09:12:44 AM GMT+1, Bob <bob@example.com> wrote:  \n \n Old.",
		"Why?Sent from my Galaxy\n-------- Original message --------From: Bob <bob@example.com> Date: 02/03/2026 09:12 Subject: Lease Old.",
	} {
		if body := Split(text, Origin{Reply: true}); body.New() != "Why?" || !strings.Contains(body.Unknown(nil), "Old.") {
			t.Errorf("got %q and %q", body.New(), body.Unknown(nil))
		}
	}
}

func TestKnownQuotesAreLeftOut(t *testing.T) {
	const (
		gmail   = "On Mon, Mar 2, 2026 at 9:12 AM Bob Baker <bob@example.com> wrote:\n"
		outlook = "From: Bob Baker <bob@example.com>\nSent: Monday 9:12\nTo: Alice\nSubject: Heat\n\n"
	)
	known := []string{"The installer quoted 14,200 for the whole job.\nOK so far. Can he start in April?", "**Yes**, a heat pump pays off:\n\n* in mild winters\n* with floor heating"}
	for _, c := range []struct{ name, text, want string }{
		{"rewrapped, with its signature", "Why?\n\n" + gmail + "> The installer quoted\n> 14,200 for the whole job. OK\n> so far. Can he start in April?\n>\n> Bob Baker\n> +44 20 7946", "Why?"},
		{"an answer above its question", "Why?\n\n" + outlook + "Yes, a heat pump pays off:\n  *   in mild winters\n  *   with floor heating\n\n" +
			gmail + "> The installer quoted 14,200 for the whole job.\n\n-- \nKimi K3, 900 tokens", "Why?"},
		{"an unknown mail above a known one", "Why?\n\n" + gmail + "> A secret offer came.\n>\n> " + gmail + ">> The installer quoted 14,200 for the whole job.",
			"Why?\n\n" + gmail + "> A secret offer came.\n>"},
		{"a remark typed into the quote", "See below.\n\n" + outlook + "The installer quoted 14,200 for the whole job.\nOK so far. Can he start in April?\nYes\n",
			"See below.\n\n" + outlook + "OK so far. Can he start in April?\nYes"},
		{"answers between quotes", "> The installer quoted 14,200 for the whole job.\nToo much.\n> Can he start in April?\nNo.",
			"> The installer quoted 14,200 for the whole job.\n\nToo much.\n\n> Can he start in April?\n\nNo."},
		{"one answer below", gmail + "> The installer quoted 14,200 for the whole job.\n\nToo much?", "Too much?"},
		{"a changed figure", "Why?\n> The installer quoted 19,200 for the whole job.", "Why?\n\n> The installer quoted 19,200 for the whole job."},
	} {
		if got := Split(c.text, Origin{Reply: true}).Unknown(known); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, c.want)
		}
	}
}

// FuzzSplit checks that no word of the new text is ever missing from the prompt.
func FuzzSplit(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.text, "The old text.", true)
	}
	f.Fuzz(func(t *testing.T, text, known string, reply bool) {
		body := Split(text, Origin{Sender: "Alice Archer", Reply: reply})
		prompt := body.Unknown([]string{known})
		for word := range strings.FieldsSeq(body.New()) {
			if !strings.Contains(prompt, word) {
				t.Errorf("%q is not in %q", word, prompt)
			}
		}
	})
}
