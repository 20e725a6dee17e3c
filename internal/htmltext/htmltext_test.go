package htmltext

import (
	"strings"
	"testing"
	"unicode/utf8"
)

var conversions = []struct{ name, html, want string }{
	{"lines", "<div>one</div><div><br></div><div>two<br>three</div>", "one\n\ntwo\nthree"},
	{"line that ends in br", "<div>one<br></div><div>two</div>", "one\ntwo"},
	{"blanks", "<p>a \n <b>b</b>c &amp;&nbsp;d_e*</p><p>next", "a bc & d_e*\n\nnext"},
	{"Outlook's paragraphs", "<p class=MsoNormal>a<o:p></o:p></p><p class=MsoNormal><o:p>&nbsp;</o:p></p><p class=MsoNormal>b</p><p class=MsoNormal>c</p>", "a\n\nb\nc"},
	{"Outlook's list", "<p class=MsoListParagraph><![if !supportLists]><span>1.<span>&nbsp;</span></span><![endif]>first</p>", "1. first"},
	{"lists", "<ol start=3><li>a<ul><li>b<li><p>c</ul><li>d</ol>after", "3. a\n  - b\n  - c\n4. d\n\nafter"},
	{"table", "<table><tr><th>a<th>b<th>c<tr><td colspan=2><p>1</p><p>2</p><td>3</table>", "| a | b | c |\n| 1 2 | | 3 |"},
	{"layout table", "<table><tr><td><table><tr><td>a</td></tr></table></td></tr><tr><td>b</td></tr></table>", "a\n\nb"},
	{"links", `<a href="https://a.example/x">see</a>, <a href="https://b.example/">b.example</a> <a href="javascript:x()">no</a>`, "see (https://a.example/x), b.example no"},
	{"code", "<pre>\nif a &lt; b {\n\tgo()\n\n}\n</pre>", "```\nif a < b {\n\tgo()\n\n}\n```"},
	{"code from an editor", `<div style="white-space: pre"><div>if x:</div><div>    y</div></div>`, "if x:\n    y"},
	{"quotes", "new<blockquote>a<br><br>b<blockquote>c</blockquote></blockquote>more", "new\n\n> a\n>\n> b\n>\n> > c\n\nmore"},
	{"indent", `<blockquote style="margin:0 0 0 40px;border:none">a</blockquote>`, "  a"},
	{"hidden", `<title>t</title><div style="DISPLAY: none !important">x<div>y</div></div><span hidden>z</span><i style="font-size:0">w</i><div style="font-size:0"><p>seen</p></div>`, "seen"},
	{"nearly hidden", `<p style="opacity:0.8;line-height:0;font-size:0.9em">seen</p>`, "seen"},
	{"signature", `hi<div><span class="gmail_signature_prefix">-- </span><br>Al</div>`, "hi\n-- \nAl"},
	{"powers", "3 x 10<sup>8</sup> <s>old</s> new", "3 x 10^8 ~~old~~ new"},
	{"meta charset", "<meta charset=koi8-r>\xc4\xc1", "да"},
}

func TestConvert(t *testing.T) {
	for _, c := range conversions {
		if got, err := Convert([]byte(c.html), ""); err != nil || got.Text != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got.Text, err, c.want)
		}
	}
}

func TestIndentationCannotMultiplyTheText(t *testing.T) {
	if _, err := Convert([]byte(strings.Repeat("<blockquote>", 12)+"<pre>"+strings.Repeat("a\n", 200_000)), ""); err == nil {
		t.Error("400 kB of HTML gave over 5 MB of text")
	}
}

func FuzzConvert(f *testing.F) {
	for _, c := range conversions {
		f.Add([]byte(c.html))
	}
	f.Add([]byte(`<a href="http://x"><img src="cid:a%40b" width=1 height=1></a>`))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, _ := Convert(data, "")
		if !utf8.ValidString(got.Text) || strings.Contains(got.Text, "\x00") || len(got.Text) > 60*len(data) {
			t.Errorf("got %q", got.Text)
		}
	})
}
