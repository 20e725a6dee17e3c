package quotes

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxSignatureLines is more than a company's signature takes. Longer text below "-- " is kept.
const maxSignatureLines = 30

// devices are what stock signatures name.
const devices = "phone|ipad|ipod|android|samsung|galaxy|huawei|xiaomi|pixel|xperia|blackberry|mobile|tablet|outlook|yahoo|" +
	"aol|proton|gmail|gmx|web.de|k-9|thunderbird|bluemail|spark|superhuman|tuta|mail.ru|windows|手机"

var (
	// sentFrom is a stock signature if all of its last group names a product.
	sentFrom = regexp.MustCompile(`(?i)^` +
		`(sent (from|with|via|using)|gesendet (von|mit|aus)|von meine[mr]|diese nachricht wurde von|envoyé (de|depuis|à partir|avec)|` +
		`obtenir|télécharger?z?|enviado (desde|d[eo]|con|com)|obtener|obter|inviato (da|con)|scarica|ottieni|` +
		`(verstuurd|verzonden) (vanaf|vanuit|met)|skickat från|hämta|sendt fra|lähetetty|wysłane z|wysłano z|odesláno z|` +
		`отправлено (с|из)|надіслано з)\pL*(.{0,30}?(?:` + devices + `)\S*(?: \S+){0,4})$`)
	// productWord is what may stand in lower case in the name of a product.
	productWord = regexp.MustCompile(`(?i)^(my|the|an?|all|new|for|on|with|using|e?-?mail|app|secure|device|wireless|network|mini|pro|` +
		`mein\pL*|de[mr]|für|mit|gesendet|mon|ma|l.application|l.app|pour|appareil|mi|mio|il|dal?|d[eo]|para|per|o|meu|dispositivo|` +
		`m[óo]vil|celular|mijn|voor|min|f[öo]r|mojego|dla|mého|моего|мого|для|мобильной|почты|ios|mac)$`)
	stockSignature = regexp.MustCompile(`(?i)^(` +
		`sent from my \pL+[,.] .{0,20}(excuse|forgive|pardon|sorry|apolog|typo|brevity).{0,30}|` +
		`get \pL+ for (ios|android|mac|windows)|yahoo mail: [\pL ,]{1,40}|` +
		`outlook (für|voor) (ios|android) \pL+|` +
		`(发自|来自|從)我的 ?\S{1,12}( ?傳送)?|获取 ?outlook for \pL+|\S{1,10}から送信|나의 \S+에서 보냄|\S+ gönderildi` +
		`)$`)
	link = regexp.MustCompile(`\s*[<(\[]https?://[^\s>)\]]+[>)\]]`)

	closing = regexp.MustCompile(`(?i)^((with )?((very )?best|kind(est)?|warm(est)?|many)( regards| wishes| thanks)?|regards|br|cheers|` +
		`thanks( (and|&) regards)?|thank you|all the best|(yours )?(sincerely|faithfully|truly)|` +
		`(mit )?((freundliche|beste|viele|liebe|herzliche|schöne)n? )?gr(ü|u|ue)(ß|ss)(en?)?|mfg|vg|lg|danke|` +
		`(bien )?cordialement|bien à (vous|toi)|merci|(un )?saludos?( cordiales)?|atentamente|gracias|atenciosamente|` +
		`(cordiali |distinti )?saluti|grazie|(met )?vriendelijke groet(en)?|groet(en|jes)?|med v[äe]nn?lig h[äi]ls(ning|en)|mvh|` +
		`pozdrawiam|z poważaniem|s pozdravem|с уважением|此致|敬礼)[,.!]?$`)
	disclaimer = regexp.MustCompile(`(?i)^\W*(confidentiality (notice|note)|disclaimer:|please consider the environment|` +
		`(the information (contained )?in )?this (e-?mail|message|communication|transmission)\b.{0,100}(confidential|privileged|intended (only|solely|for the))|` +
		`diese (e-?mail|nachricht).{0,60}vertraulich|ce (message|courriel).{0,100}confidenti|este (mensaje|correo).{0,100}confidenc)`)
	banner = regexp.MustCompile(`(?i)^\W*((caution|warning|attention|achtung|external( e-?mail| sender)?)\W.{0,60}(outside|external|außerhalb|extern)|` +
		`(you|some people who received this message) don['’]t often get email from)`)
	postscript = regexp.MustCompile(`(?i)^p\.? ?p?\.?s\b`)
)

// markSignature marks the end of a stretch of written lines.
func markSignature(lines []string, kinds []kind, sender string) {
	tail := tailStart(lines)
	end := len(lines)
	if start := delimiter(lines[tail:]); start >= 0 {
		end = tail + start
		markUntilPostscript(lines[end:], kinds[end:], delimited(lines[end:], sender))
	}
	for i := end - 1; i >= tail; i-- {
		if isStock(lines[i]) && (i+1 == end || isBlank(lines[i+1]) || kinds[i+1] == signature) {
			kinds[i] = signature
		} else if startsParagraph(lines, i) && disclaimer.MatchString(paragraphStart(lines[i:end])) && !asks(lines[i:end]) {
			markUntilPostscript(lines[i:end], kinds[i:end], boilerplate)
			end = i
		}
	}
	if start := signOff(lines[tail:end], sender); start >= 0 {
		markUntilPostscript(lines[tail+start:end], kinds[tail+start:end], boilerplate)
	}
}

// tailStart is the first line that may belong to a signature.
func tailStart(lines []string) int {
	for i, count := len(lines)-1, 0; i >= 0; i-- {
		if !isBlank(lines[i]) {
			count++
		}
		if count > maxSignatureLines || strings.HasPrefix(lines[i], "```") {
			return i + 1
		}
	}
	return 0
}

func markUntilPostscript(lines []string, kinds []kind, as kind) {
	for i, line := range lines {
		if postscript.MatchString(line) {
			return
		}
		if kinds[i] == written {
			kinds[i] = as
		}
	}
}

// delimiter finds the "-- " of RFC 3676, 4.3. Some clients lose its blank, but "--" also occurs in code.
func delimiter(lines []string) int {
	for i, line := range lines {
		below := lines[i+1:]
		switch strings.ReplaceAll(line, "\u00a0", " ") {
		case "-- ":
			if !slices.ContainsFunc(below, looksLikeCode) {
				return i
			}
		case "--":
			if startsParagraph(lines, i) && isContactBlock(below, 10) && !slices.ContainsFunc(below, looksLikeCode) {
				return i
			}
		}
	}
	return -1
}

// delimited gives the kind of a delimiter and the lines below it. A bare "--" also stands above lists, so it
// is certain only with the sender's name.
func delimited(lines []string, sender string) kind {
	name := words(sender)
	if lines[0] != "--" || slices.ContainsFunc(lines, func(line string) bool { return isName(line, name, false) }) {
		return signature
	}
	return boilerplate
}

func looksLikeCode(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "-- ") || strings.HasSuffix(line, ";") || strings.HasSuffix(line, "{") || strings.Contains(line, " = ")
}

func isStock(line string) bool {
	if len(line) > longestHeading || !containsAny(line, devices) {
		return false
	}
	line = strings.Join(strings.Fields(link.ReplaceAllString(line, "")), " ")
	line = strings.NewReplacer("[", "", "]", "").Replace(line)
	if strings.Contains(line, "?") {
		return false
	}
	match := sentFrom.FindStringSubmatch(line)
	return match != nil && !slices.ContainsFunc(strings.Fields(match[len(match)-1]), isProse) || stockSignature.MatchString(line)
}

// isProse tells the words of a remark from those of a product's name.
func isProse(word string) bool {
	word = strings.TrimFunc(word, unicode.IsPunct)
	named := strings.ContainsFunc(word, func(r rune) bool { return unicode.IsUpper(r) || unicode.IsDigit(r) })
	return word != "" && !named && !containsAny(word, devices) && !productWord.MatchString(word)
}

// signOff finds a signature without a delimiter: the sender's name with only contact details below it.
// It begins at the closing formula, if there is one.
func signOff(lines []string, sender string) int {
	name := words(sender)
	previous := -1 // the last line that is not blank
	for i, line := range lines {
		if isBlank(line) {
			continue
		}
		closed := previous >= 0 && len(lines[previous]) < 60 && closing.MatchString(strings.TrimSpace(lines[previous]))
		if (closed || startsParagraph(lines, i)) && isName(line, name, closed) && isContactBlock(lines[i+1:], 20) {
			// A lone "Thanks" is the message, not its closing.
			if closed && (!allBlank(lines[:previous]) || !containsAny(lines[previous], "thank|cheers|danke|merci|gra")) {
				return previous
			}
			return i
		}
		previous = i
	}
	return -1
}

// isName reports whether a line is the sender's name, in any order and perhaps with a title after it. Below
// a closing formula, anything shaped like a name will do.
func isName(line string, name []string, closed bool) bool {
	if len(line) > 160 || strings.ContainsAny(line, "?？") {
		return false
	}
	line = strings.TrimLeft(line, "| ") // a signature laid out as a table
	if end := strings.IndexAny(line, "|,–•("); end > 0 {
		line = line[:end]
	}
	found := words(line)
	if len(found) == 0 || len(found) > 4 {
		return false
	}
	shared := 0
	for _, word := range found {
		if slices.Contains(name, word) {
			shared++
		}
	}
	return shared == len(found) || shared >= 2 && shared == len(found)-1 && isTitleCase(line) || closed && isTitleCase(line)
}

func isTitleCase(line string) bool {
	return !slices.ContainsFunc(strings.Fields(line), func(word string) bool { return unicode.IsLower([]rune(word)[0]) })
}

// isContactBlock reports whether lines hold no sentence, up to a postscript or a stock signature.
func isContactBlock(lines []string, most int) bool {
	for _, line := range lines {
		if postscript.MatchString(line) {
			break
		}
		if isBlank(line) || isStock(line) {
			continue
		}
		if most--; most < 0 || len(line) > longestHeading || asks([]string{line}) || isSentence(line) {
			return false
		}
	}
	return true
}

func isSentence(line string) bool {
	lower := 0
	for word := range strings.FieldsSeq(line) {
		if unicode.IsLower([]rune(word)[0]) && !strings.ContainsAny(word, "@/:") {
			lower++
		}
	}
	line = strings.TrimSpace(line)
	return lower >= 5 || lower >= 2 && strings.ContainsAny(line[len(line)-1:], ".!:") || strings.HasSuffix(line, "。")
}

// asks looks for a question mark outside links.
func asks(lines []string) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		return strings.Contains(line+" ", "? ") || strings.ContainsAny(line, "？؟")
	})
}

// markBanner marks the warning that a company's gateway puts above mail from outside.
func markBanner(lines []string, kinds []kind) {
	start := slices.IndexFunc(lines, func(line string) bool { return !isBlank(line) })
	if start < 0 {
		return
	}
	if text := paragraphStart(lines[start:]); !banner.MatchString(text) || !containsAny(text, "mail|message|sender|nachricht|courriel") {
		return
	}
	for i := start; i < min(len(lines), start+4) && !isBlank(lines[i]) && kinds[i] == written && !asks(lines[i:i+1]); i++ {
		kinds[i] = boilerplate
	}
}

func startsParagraph(lines []string, i int) bool {
	return !isBlank(lines[i]) && (i == 0 || isBlank(lines[i-1]) || isRule(lines[i-1]))
}

// paragraphStart gives enough of a paragraph's beginning to recognise it.
func paragraphStart(lines []string) string {
	text := lines[0][:min(len(lines[0]), 200)]
	if len(lines) > 1 {
		text += " " + lines[1][:min(len(lines[1]), 100)]
	}
	return text
}

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// EndsInSignature reports whether a text's last written line belongs to a signature.
func EndsInSignature(text, sender string) bool {
	b := Split(text, Origin{Sender: sender})
	for i, line := range slices.Backward(b.lines) {
		if !isBlank(line) {
			return b.kinds[i] == signature || b.kinds[i] == boilerplate
		}
	}
	return false
}
