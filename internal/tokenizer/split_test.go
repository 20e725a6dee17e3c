package tokenizer

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// patternLength is K3's splitting pattern in Go's syntax. The last group stands for `\s+(?!\S)|\s+`.
func patternLength() func(text string) int {
	const (
		lead        = `[^\r\n\p{L}\p{N}]?`
		upperClass  = `[^\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}]`
		lowerClass  = `[^\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}]`
		contraction = `(?i:'s|'t|'re|'ve|'m|'ll|'d)?`
		spaces      = `\t-\r\x{85}\p{Z}`
	)
	pattern := regexp.MustCompile(`^(?:` + strings.Join([]string{
		`\p{Han}+`,
		lead + upperClass + `*` + lowerClass + `+` + contraction,
		lead + upperClass + `+` + lowerClass + `*` + contraction,
		`\p{N}{1,3}`,
		` ?[^` + spaces + `\p{L}\p{N}]+[\r\n]*`,
		`[` + spaces + `]*[\r\n]+`,
		`([` + spaces + `]+)`,
	}, "|") + `)`)
	return func(text string) int {
		match := pattern.FindStringSubmatchIndex(text)
		end := match[1]
		if _, last := utf8.DecodeLastRuneInString(text[:end]); match[2] >= 0 && end < len(text) && end > last {
			return end - last
		}
		return end
	}
}

func checkSplit(t *testing.T, reference func(string) int, text string) {
	t.Helper()
	for text != "" {
		got, want := pieceLength(text), reference(text)
		if got != want {
			t.Fatalf("%+q begins with the piece %+q, want %+q", text, text[:got], text[:want])
		}
		text = text[got:]
	}
}

func TestScannerFollowsThePattern(t *testing.T) {
	alphabet := []rune("aAsSſtTreEvlLdm''' \t\r\n\u0085\u00a0\u2028\u3000\x1c\x00ǅʰあª\u0301\u0903中々〇⺀\U00016ff0" + "12²Ⅳ.!😀\u0378")
	random := rand.New(rand.NewPCG(1, 2))
	reference := patternLength()
	for range 20_000 {
		text := make([]rune, 1+random.IntN(10))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		checkSplit(t, reference, string(text))
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("They'RE  here,\r\n 中文 12345\xff")
	reference := patternLength()
	f.Fuzz(func(t *testing.T, text string) { checkSplit(t, reference, text) })
}
