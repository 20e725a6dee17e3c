package markup

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/net/html"
)

var update = flag.Bool("update", false, "rewrite the expected files in testdata")

// Open testdata/answer.html in a browser after changing a style.
func TestWholeReply(t *testing.T) {
	markdown, err := os.ReadFile("testdata/answer.md")
	if err != nil {
		t.Fatal(err)
	}
	text, page := Render(Document{
		Markdown:    string(markdown),
		Notes:       []string{"I could not read scan.tiff, so the answer does not draw on it."},
		QuoteHeader: "On Monday, Alice <alice@example.org> wrote:",
		Quote:       "How do I solve *any* quadratic?\r\n\r\n    ax^2 + bx + c\r\n",
		Footer:      "Kimi K3 · 4,210 tokens\n· 1 h 12 min",
	})
	checkSafe(t, page)
	for file, got := range map[string]string{"testdata/answer.txt": text, "testdata/answer.html": page} {
		if *update {
			err = os.WriteFile(file, []byte(got), 0o600)
		}
		if want, _ := os.ReadFile(file); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); got:\n%s", file, err, got)
		}
	}
}

func TestTextThatOnlyLooksLikeMarkupIsKept(t *testing.T) {
	for _, markdown := range []string{
		"Use Vec<T> or <div class=\"x\">a</div> <!-- here -->", "<script>alert(1)</script>",
		"2*3*4 and (a+b)*(c+d)*e, 2**8 or 2**16", "__init__ and snake_case_name", "5~10 or 20~30",
		"It costs $5 or $10, so $5-$10.", "From 5$ up to 10$ a day", "Set $HOME/$USER and $foo/$bar",
		"$$ is the shell's own id\nand $$ is a number", "$$ a + b\nnever closed",
		"[1]: Knuth", "handlers[i](event)", "Roses are red\nViolets are blue", "a?b=1&copy=2",
	} {
		text, page := Render(Document{Markdown: markdown})
		if shown := checkSafe(t, page); text != markdown+"\n" || strings.TrimSpace(shown) != markdown {
			t.Errorf("%q became %q and %q", markdown, text, shown)
		}
	}
}

func TestMarkup(t *testing.T) {
	for _, c := range []struct{ markdown, text, html string }{
		{"**注意：**这是", "注意：这是", "<strong>注意：</strong>"},
		{`\[1\] \* &amp; &#27;x`, "[1] * & x", "[1] * &amp; x"},
		{"the $n$th `$x$`", "the nth `$x$`", "<i>n</i></span>th"},
		{"$$\na\n=\nb\n- c\n$$ so\nnext", "    a = b − c so\n\nnext", "next</p>"},
		{"> \\[\n> a+b\n> \\]\n# On", ">     a + b\n\nOn\n===", "On</h1>"},
		{`\(as said\)`, "(as said)", "(as said)"},
		{"```math\nx^2\n```", "    x²", "<sup>2</sup>"},
		{"```\n\ncut <off", "```\n\ncut <off\n```", "\n\ncut &lt;off</pre>"},
		{"|a|\n|-|\n|`x\\|y`|", "a\n-----\n`x|y`", ">x|y</code>"},
		{"![logo](https://a.example/x.png)", "Image: logo (https://a.example/x.png)", `<a href="https://a.example/x.png">Image: logo</a>`},
		{"[x](java&#115;cript:alert(1))", "[x](javascript:alert(1))", "[x](javascript:alert(1))"},
		{"[https://bank.example](http://b.example)", "https://bank.example (http://b.example)", "(http://b.example)</a>"},
		{"(<https://a.example/C_(language)>).", "(https://a.example/C_(language)).", "C_(language)</a>)."},
		{"7. a\r\n8. b\xff", "7. a\n8. b\ufffd", `start="7"`},
	} {
		text, page := Render(Document{Markdown: c.markdown})
		if text != c.text+"\n" || !strings.Contains(page, c.html) {
			t.Errorf("%q\ngot  %q\nwant %q\nand %q in %s", c.markdown, text, c.text, c.html, strings.TrimPrefix(page, pageStart))
		}
	}
}

// awkward holds what is slow to parse or large to render when repeated.
var awkward = []string{
	"[", "[a](", "![[", "*a ", "a* ", "*a_ ", "~~a", "`a``", "> ", "- ", ">\t- ", "1. a\n", "<a", "$a ", `\(`, "$$\n", "\\[\n", "|a", "|a|\n|-|\n", "a\n",
	"http://(", "$x^", `$$\frac`, "{", `\text{$`, `\a{`, `\sqrt[`, `\over `, "^a", "\\begin{matrix}", "&", "1.",
}

func repeated(piece string, size int) []string {
	many := strings.Repeat(piece, size/len(piece))
	return []string{many + "END", "$$\n=" + many + "\n$$\n\nEND"}
}

func TestAwkwardInputStaysSmallAndWhole(t *testing.T) {
	inputs := []string{
		strings.Repeat("|a", 3000) + "\n" + strings.Repeat("|-", 3000) + strings.Repeat("\n|a", 3000) + "END",
		"|" + strings.Repeat("a", 9000) + "|\n|-|" + strings.Repeat("\n|a", 3000) + "END",
		strings.Repeat("*", 9000) + "END" + strings.Repeat("*", 9000),
		strings.Repeat("<b>\n", maxMarkdownBytes/4) + "END",
	}
	for _, piece := range awkward {
		inputs = append(inputs, repeated(piece, 4000)...)
	}
	for _, markdown := range inputs {
		text, page := Render(Document{Markdown: markdown})
		if len(text) > 20*len(markdown) || len(page) > 100*len(markdown) || !strings.Contains(text, "END") {
			t.Errorf("%.20q: %d bytes became %d and %d, or lost their end", markdown, len(markdown), len(text), len(page))
		}
	}
}

func BenchmarkAwkward(b *testing.B) {
	for _, piece := range awkward {
		b.Run(piece, func(b *testing.B) {
			for b.Loop() {
				for _, markdown := range repeated(piece, maxMarkdownBytes-16) {
					Render(Document{Markdown: markdown})
				}
			}
		})
	}
}

func FuzzRender(f *testing.F) {
	f.Add("[a](<https://b\" onclick=\"c>) <img src=x> $\\text{<p>}^{\\hat<}$", "</blockquote><script>")
	f.Add("|a|b\n|-|:-\n|`c`|*d*\n\n> 1. $$\n>    \\begin{cases}a&b\\\\\\sqrt[3]c\n\n```x\ny", "\x00\r\xff")
	f.Add(strings.Join(awkward, ""), "")
	f.Fuzz(func(t *testing.T, markdown, plain string) {
		text, page := Render(Document{Markdown: markdown, Notes: []string{plain}, QuoteHeader: plain, Quote: plain, Footer: plain})
		if !utf8.ValidString(text+page) || strings.ContainsAny(text+page, "\x00\r\x1b") {
			t.Errorf("got %q and %q", text, page)
		}
		checkSafe(t, page)
	})
}

var (
	safeTags   = strings.Fields("div p h1 h2 h3 h4 h5 h6 pre code blockquote ul ol li hr br table tr th td em strong del a span i b sub sup")
	safeValues = map[string]*regexp.Regexp{
		"href": regexp.MustCompile(`^(?i:https?://|mailto:)\S*$`), "dir": regexp.MustCompile(`^auto$`), "type": regexp.MustCompile(`^cite$`),
		"start": regexp.MustCompile(`^\d+$`), "style": regexp.MustCompile(`^([-\w:;,.#' ]|rgba\([\d,.]+\))*$`),
	}
)

// checkSafe reads a page as a browser would, and returns the text that it shows.
func checkSafe(t *testing.T, page string) string {
	t.Helper()
	var shown strings.Builder
	var open []string
	tokens := html.NewTokenizer(strings.NewReader(strings.TrimSuffix(strings.TrimPrefix(page, pageStart), pageEnd)))
	for tokens.Next() != html.ErrorToken {
		token := tokens.Token()
		switch {
		case token.Type == html.TextToken:
			shown.WriteString(token.Data)
		case !slices.Contains(safeTags, token.Data):
			t.Fatalf("%v in %s", token, page)
		case token.Type == html.EndTagToken && len(open) > 0 && open[len(open)-1] == token.Data:
			open = open[:len(open)-1]
		case token.Data != "br" && token.Data != "hr":
			open = append(open, token.Data)
		}
		for _, attribute := range token.Attr {
			if safe := safeValues[attribute.Key]; safe == nil || !safe.MatchString(attribute.Val) {
				t.Fatalf("%v in %s", token, page)
			}
		}
	}
	if len(open) > 0 {
		t.Fatalf("%v left open in %s", open, page)
	}
	return shown.String()
}
