package charset

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

type script int

const (
	latin    script = iota // accented letters stand among ASCII ones
	alphabet               // whole words are outside ASCII
	cjk                    // two bytes a character
)

// A candidate is a charset with the characters outside ASCII that are common in its languages.
type candidate struct {
	encoding encoding.Encoding
	script   script
	common   string
}

const (
	western  = "àáâãäåæçèéêëíîïñóôõöøùúûüßœ¿¡€£°–—‘’“”„«»…"
	central  = "áäéíóöúüýôąćčďęěłńňőřśšťůűźżžľăâîşţ€°–„“”"
	cyrillic = "абвгдеийклмнопрстуыьячзхжіє"
	kana     = "、。ーあいうえおかがきくけこさしすせそただちっつてでとどなにのはばまみむめもやよらりるれろわをん" +
		"アイウカクコサシジスセタッテデトドバパフプマムメラリルレロン日本人年月大会社東京都名前品数金額売上田中山市区円価格"
	simplified = "，。、：？的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对生能而子那得于着下自之年过发后作里" +
		"用道行所然家种事成方多经么去法学如都同现当没动面起看定天分还进好小部其些主样理心本前开但因只从想实日月名称数量金额价" +
		"格市北京海公司产品号销售姓城请问"
	traditional = "，。、：？的一是不了在人有我他這個們中來上大為和國地到以說時要就出會可也你對生能而子那得於著下自之年過發後作裡" +
		"用道行所然家種事成方多經麼去法學如都同現當沒動面起看定天分還進好小部其些主樣理心本前開但因只從想實日月名稱數量金額價" +
		"格市北台臺公司產品號銷售姓城請問"
	hangul = "이다는의에을하고가지한로기서사은도를리자대어시인수들있나정아일적해것부으상게전제보주구라과만그성장니습합요" +
		"세안녕입용원회내스문소동국연울산금액름명격량매출월년품번호김"
)

// candidates come in order of preference.
var candidates = []candidate{
	{charmap.Windows1252, latin, western},
	{charmap.Windows1250, latin, central},
	{charmap.ISO8859_2, latin, central},
	{charmap.Windows1254, latin, "çğıöşüİâ"},
	{charmap.Macintosh, latin, western},
	{charmap.CodePage850, latin, western},
	{japanese.ShiftJIS, cjk, kana},
	{simplifiedchinese.GB18030, cjk, simplified},
	{korean.EUCKR, cjk, hangul},
	{traditionalchinese.Big5, cjk, traditional},
	{japanese.EUCJP, cjk, kana},
	{charmap.Windows1251, alphabet, cyrillic},
	{charmap.KOI8R, alphabet, cyrillic},
	{charmap.CodePage866, alphabet, cyrillic},
	{charmap.Windows1253, alphabet, "αάεέηήιίοόυύωώκλμνπρσςτγδ"},
	{charmap.Windows1255, alphabet, "אבדהוחילמםנןערשתקכפ"},
	{charmap.Windows1256, alphabet, "ابتةدرسعفقكلمنهويأح"},
}

// guess picks the charset under which the text looks most like a language.
func guess(data []byte) encoding.Encoding {
	first := max(0, bytes.IndexFunc(data, func(r rune) bool { return r >= utf8.RuneSelf })-1)
	sample := data[first:min(len(data), first+4096)]
	best, bestScore := candidates[0].encoding, 0
	for _, c := range candidates {
		if score := c.score([]rune(" " + convert(c.encoding, sample) + " ")); score > bestScore {
			best, bestScore = c.encoding, score
		}
	}
	return best
}

// score is about twice the number of bytes that make sense, less those that cannot be right.
func (c candidate) score(text []rune) int {
	score := 0
	for i := 1; i < len(text)-1; i++ {
		before, r, after := text[i-1], text[i], text[i+1]
		switch {
		case r < utf8.RuneSelf:
		case r == utf8.RuneError, unicode.IsControl(r):
			score -= 6
		case unicode.IsUpper(r) && unicode.IsLower(before):
			score -= 2
		default:
			score += c.weigh(before, r, after)
		}
	}
	return score
}

func (c candidate) weigh(before, r, after rune) int {
	common := strings.ContainsRune(c.common, r)
	capital := unicode.IsUpper(r) && strings.ContainsRune(c.common, unicode.ToLower(r))
	inLatinWord := isASCIILetter(before) || isASCIILetter(after)
	switch {
	case c.script == latin && before >= utf8.RuneSelf && after >= utf8.RuneSelf:
		return -1
	case c.script == latin && !unicode.IsLetter(r) && r != '’' && isASCIILetter(before) && isASCIILetter(after):
		return -1
	case c.script != latin && inLatinWord:
		return 0
	case c.script == cjk && common:
		return 7 // the lists cover only about half of such a text
	case c.script == cjk && unicode.In(r, unicode.Han, unicode.Hangul):
		return 1
	case c.script == alphabet && before < utf8.RuneSelf && after < utf8.RuneSelf:
		return 0
	case common, capital && !unicode.IsLetter(before):
		return 2
	}
	return 0
}

func isASCIILetter(r rune) bool {
	return r < utf8.RuneSelf && unicode.IsLetter(r)
}
