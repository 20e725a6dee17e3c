package charset

import (
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestDecodeFindsTheCharsetOfUnlabelledText(t *testing.T) {
	for _, c := range []struct {
		encoding encoding.Encoding
		text     string
	}{
		{charmap.Windows1252, "Tromsø"},
		{charmap.Windows1252, "name;city\nMüller;Köln\nÉlodie;Besançon\nJoão;São Paulo – €5"},
		{charmap.Windows1252, "It’s “fine” at 20°, Ångström ± 3 µm × 2²"},
		{charmap.Windows1252, "¿Cuántos años tiene el niño? ¡Más!"},
		{charmap.Windows1250, "miasto;ludność\nŁódź;670000\nGdańsk;470000\nBiałystok;290000"},
		{charmap.Windows1250, "Příliš žluťoučký kůň úpěl ďábelské ódy"},
		{charmap.ISO8859_2, "Zażółć gęślą jaźń, proszę wysłać odpowiedź"},
		{charmap.Windows1254, "şehir;nüfus\nİstanbul;15\nDiyarbakır;2\nElazığ;1"},
		{charmap.Macintosh, "Müller;Köln\nÉlodie;Besançon;café"},
		{charmap.CodePage850, "Müller;Köln;Straße;café"},
		{charmap.Windows1251, "город;население\nМосква;13\nКазань;1"},
		{charmap.KOI8R, "Как сохранить живую ёлку до весны?"},
		{charmap.CodePage866, "Ошибка: файл не найден"},
		{charmap.Windows1253, "Καλημέρα, πόσο κοστίζει το εισιτήριο;"},
		{charmap.Windows1255, "שלום, כמה עולה הכרטיס לירושלים"},
		{charmap.Windows1256, "مرحبا، كم سعر التذكرة إلى القاهرة"},
		{japanese.ShiftJIS, "商品名,数量,金額\nりんご,3,450\nみかん,5,600"},
		{japanese.ShiftJIS, "都市,人口\n東京,1400\n大阪,880"},
		{japanese.EUCJP, "会議の議事録を送ってください。"},
		{japanese.ISO2022JP, "会議の議事録"},
		{simplifiedchinese.GBK, "城市,人口\n北京,2100\n上海,2400"},
		{traditionalchinese.Big5, "請問這個產品的價格是多少？"},
		{korean.EUCKR, "도시,인구\n서울,950\n부산,330"},
		{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "city;n\nŁódź;1"},
		{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "city;n\nŁódź;1"},
		{unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "北京"},
		{utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), "Łódź"},
		{unicode.UTF8BOM, "Łódź"},
	} {
		data, err := c.encoding.NewEncoder().Bytes([]byte(c.text))
		if err != nil {
			t.Fatal(c.text, err)
		}
		for _, label := range []string{"", "US-ASCII", "utf-8", "x-unknown"} {
			if got := Decode(data, label); got != c.text {
				t.Errorf("%v labelled %q: got %q, want %q", c.encoding, label, got, c.text)
				break
			}
		}
	}
}

func TestDecodeWithLabel(t *testing.T) {
	for _, c := range []struct{ data, label, want string }{
		{"\x80 \x93a\x94", "ISO-8859-1", "€ “a”"},
		{"\xa4", `"iso-8859-15"`, "€"},
		{"Grüße", "iso-8859-1", "Grüße"},
		{"Grüße aus Köln, caf\xe9", "utf-8", "Grüße aus Köln, café"},
		{"\xe9F", "gb2312", "镕"},
		{"\xbc\xad\xbf\xef", "ks_c_5601-1987", "서울"},
		{"Gr+APwA3w-e 1 +- 1 +2D3eAA.", "unicode-1-1-utf-7", "Grüße 1 + 1 😀."},
		{"plain", "iso-2022-kr", "plain"},
		{"a\r\nb\rc\r\r\nd\x00\x1b\uFEFF\te", "", "a\nb\nc\nd\te"},
	} {
		if got := Decode([]byte(c.data), c.label); got != c.want {
			t.Errorf("%q as %s: got %q, want %q", c.data, c.label, got, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("Gr+APwA3w-e"), "utf-7")
	f.Add([]byte("\xff\xfea\x00"), "")
	f.Add([]byte("\x1b$B2q\x1b(B \xe9"), "iso-2022-jp")
	f.Fuzz(func(t *testing.T, data []byte, label string) {
		if got := Decode(data, label); !utf8.ValidString(got) || strings.ContainsAny(got, "\x00\r\x1b") {
			t.Errorf("got %q", got)
		}
	})
}

func TestDecodeShiftedKorean(t *testing.T) {
	if got := Decode([]byte("\x1b$)CQ: \x0eAz9. @T4O4Y\x0f?"), "ISO-2022-KR"); got != "Q: 질문 입니다?" {
		t.Errorf("got %q", got)
	}
}
