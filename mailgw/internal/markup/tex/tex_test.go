package tex

import (
	"html"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestText(t *testing.T) {
	for latex, want := range map[string]string{
		`x = \frac{-b \pm \sqrt{b^2-4ac}}{2a}`:                 "x = (−b ± √(b² − 4ac))/(2a)",
		`E=\frac12 mv^2`:                                       "E = (1/2)mv²",
		`\frac{1}{\frac{a}{b}}`:                                "1/(a/b)",
		`a/\frac{b}{c}`:                                        "a/(b/c)",
		`\frac{n(n+1)}{2}`:                                     "n(n + 1)/2",
		`\frac{1}{(x+1)^2} - \frac{dy}{dx}`:                    "1/(x + 1)² − dy/dx",
		`\frac{\sin x}{x}`:                                     "(sin x)/x",
		`\frac{\mathbf{a+b}}{n!}`:                              "(a + b)/n!",
		`{a+b \over c}`:                                        "(a + b)/c",
		`{a+b}^2`:                                              "(a + b)²",
		`\sqrt{2}x + \sqrt[3]{8} + \sqrt[n]{xy}`:               "(√2)x + ∛8 + ⁿ√(xy)",
		`\sum_{i=1}^{n} i^2`:                                   "∑ᵢ₌₁ⁿ i²",
		`\int_0^\infty e^{-x^2}\,dx`:                           "∫₀^∞ e^(−x²) dx",
		`\lim_{x \to 0} \cos(x) = 1`:                           "lim_(x→0) cos(x) = 1",
		`e^{i\pi} + 1 = 0`:                                     "e^(iπ) + 1 = 0",
		`k_B T`:                                                "k_B T",
		`6.02 \times 10^{23}\ \mathrm{mol^{-1}}`:               "6.02 × 10²³ mol⁻¹",
		`\$1{,}200 + 3,400 \approx 5\%`:                        "$1,200 + 3,400 ≈ 5%",
		`90^\circ, f'(x), \hat{y}, \overline{AB}`:              "90°, f′(x), y\u0302, overline(AB)",
		`\forall x \in \mathbb{R}, x \not= y`:                  "∀x ∈ ℝ, x ≠ y",
		`\left( \frac{a}{b} \right)^2 \binom{n}{k}`:            "(a/b)²C(n, k)",
		`a \equiv b \pmod{n}`:                                  "a ≡ b (mod n)",
		`\text{if $x>0$, pay \$5}`:                             "if x > 0, pay $5",
		`\begin{bmatrix} 1 & -2 \\ 3 & 4 \\ \end{bmatrix}`:     "[1, −2; 3, 4]",
		`\begin{cases} x & x>0 \\ 0 & \text{else} \end{cases}`: "{ x\u2003x > 0; 0\u2003else }",
		`\begin{aligned} a &= b \\[2pt] &= -c \end{aligned}`:   "a = b\n= −c",
		`\unknown{a+b} \novel x`:                               `\unknown{a + b} \novel x`,
		`}a{b^`:                                                "ab",
	} {
		if got, _ := Render(latex); got != want {
			t.Errorf("%s\ngot  %q\nwant %q", latex, got, want)
		}
	}
}

func TestHTML(t *testing.T) {
	const want = "<i>e</i><sup><i>i</i>π</sup> &lt; <b>v\u20d7</b><sub>&lt;p&gt;</sub><br>2"
	if _, got := Render(`e^{i\pi} < \vec{\mathbf v}_\text{<p>} \\ 2`); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func FuzzRender(f *testing.F) {
	f.Add(`\left(\frac{\hat<}{\sqrt[<]&}\right.^\text{<$a$} \not\in \unknown{"}`)
	f.Add(`\begin{array}{c}a&\overset{>}\\[1]\mathbf{b+\mathbb R}\over2{,}000\end{array}`)
	ownTags := regexp.MustCompile(`</?(i|b|sub|sup|br)>`)
	f.Fuzz(func(t *testing.T, latex string) {
		latex = strings.ToValidUTF8(latex, "")
		text, markup := Render(latex)
		rest := ownTags.ReplaceAllString(markup, "")
		if !utf8.ValidString(text+markup) || html.EscapeString(html.UnescapeString(rest)) != rest {
			t.Errorf("got %q and %q", text, markup)
		}
	})
}
