package quotes

import (
	"regexp"
	"slices"
	"strings"
)

// longestHeading keeps the patterns away from lines of prose and data.
const longestHeading = 400

// verbs are "wrote" in the languages of mail clients.
const verbs = "wrote|writes|schrieb|schreef|geschreven|skrev|kirjoitti|scritto|a scris|escreveu|napisa|pisze|napsal|" +
	"menulis|écrit|escribió|va escriure|írta|yazdı|píše|napísal|đã viết|έγραψε|написа|пишет|写道|寫道|のメール|書きました|" +
	"작성|כתב|كتب|เขียนว่า|लिखा"

// containsAny looks for words divided by "|" in any letter case, many times faster than a regexp does.
func containsAny(line, words string) bool {
	line = strings.ToLower(line)
	for word := range strings.SplitSeq(words, "|") {
		if strings.Contains(line, word) {
			return true
		}
	}
	return false
}

var (
	hasDate    = regexp.MustCompile(`(^|\D)(19|20)\d\d(\D|$)|\d[./-]\d\d?[./-]\d\d`)
	hasTime    = regexp.MustCompile(`\d[:.h]\d\d`)
	hasAddress = regexp.MustCompile(`[<(\[]\p{Cf}* ?(mailto:)?[^\s<>@]+@[^\s<>@]+ ?[>)\]<]`)
)

// attribution counts the lines, wrapped or not, of an "On <date>, <person> wrote:" that lines begin with.
// An address and a time make one in any language.
func attribution(lines []string) int {
	joined := ""
	for i, line := range lines[:min(len(lines), 3)] {
		line = strings.TrimSpace(line)
		if joined += line + " "; line == "" || len(joined) > longestHeading || isMarked(line) && !strings.Contains(joined, "<") {
			return 0
		}
		if !endsInColon(line) {
			if strings.HasSuffix(line, "?") || strings.HasSuffix(line, "!") {
				return 0
			}
			continue
		}
		date := hasDate.FindStringIndex(strings.TrimSpace(lines[0]))
		if date == nil || date[0] > 70 || strings.Contains(joined, "?") || i > 0 && attribution(lines[1:i+1]) > 0 {
			return 0
		}
		verb, address, clock := containsAny(joined, verbs), hasAddress.MatchString(joined), hasTime.MatchString(joined)
		if verb && (address || clock) || address && clock {
			return i + 1
		}
		return 0
	}
	return 0
}

// isBareAttribution knows the likes of "Bob wrote:", which count only above marked lines.
func isBareAttribution(line string) bool {
	return len(line) < 160 && endsInColon(line) && !strings.Contains(line, "?") &&
		(containsAny(line, verbs) || hasAddress.MatchString(line) || strings.Contains(line, "@") && hasDate.MatchString(line)) &&
		!strings.Contains(line, " what ")
}

func endsInColon(line string) bool {
	line = strings.TrimRight(line, " \t\u00a0\u200e\u200f\u202c")
	return strings.HasSuffix(line, ":") || strings.HasSuffix(line, "：")
}

var (
	separatorLine = regexp.MustCompile(`(?i)^[-_]{2,}[\s\x{a0}]*(` +
		`original (message|e-?mail|appointment)|forwarded (message|by).*|repl(y|ied) message|` +
		`(ursprüngliche|weitergeleitete|original)[ -]?nachricht|(message|mail|courriel) (d['’]origine|original|transféré)|` +
		`mensaje (original|reenviado)|mensagem (original|encaminhada)|messaggio (originale|inoltrato)|` +
		`(oorspronkelijk|origineel|doorgestuurd) bericht|(ursprungligt|vidarebefordrat) meddelande|` +
		`(oprindelig|videresendt) meddelelse|(opprinnelig|videresendt) melding|(alkuperäinen|välitetty) viesti|` +
		`oryginalna wiadomość|wiadomość (oryginalna|przekazana.*)|(původní|přeposlan.) (zpráva|e-mail)|eredeti üzenet|` +
		`(исходное|пересылаемое|пересланное) сообщение|原始邮件|原始郵件|转发的?邮件(信息)?|回复的原邮件|轉寄的?郵件|` +
		`元のメッセージ|転送メッセージ|원본 메시지|전달된 메시지|on .* wrote` +
		`)[\s\x{a0}]*[-_]{2,}$`)
	groupWise    = regexp.MustCompile(`^>>> .*@.* \d\d?:\d\d.{0,8}>>>$`)
	appleForward = regexp.MustCompile(`(?i)^(begin forwarded message|anfang der weitergeleiteten nachricht|` +
		`début du message (réexpédié|transféré)|inicio del mensaje reenviado|inizio messaggio inoltrato|` +
		`begin doorgestuurd bericht|início da mensagem encaminhada)[\s\x{a0}]?:$`)
)

// separator is 1 if lines begin with the likes of "-----Original Message-----", and otherwise 0.
func separator(lines []string) int {
	line := strings.TrimSpace(lines[0])
	if len(line) > longestHeading {
		return 0
	}
	ruled := strings.HasPrefix(line, "--") || strings.HasPrefix(line, "__")
	if ruled && separatorLine.MatchString(line) || endsInColon(line) && appleForward.MatchString(line) || isGroupWise(line) {
		return 1
	}
	return 0
}

// isGroupWise knows ">>> Bob <bob@example.com> 3/2/2026 9:12 AM >>>", below which the quote has no marks.
func isGroupWise(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasSuffix(line, " >>>") && len(line) <= longestHeading && groupWise.MatchString(line)
}

const (
	fromLabels  = "|from|von|de|da|van|från|fra|lähettäjä|od|от|від|feladó|kimden|από|de la|发件人|寄件者|寄件人|差出人|보낸 사람|보낸사람|מאת|من|"
	otherLabels = "|sent|date|to|cc|subject|reply-to|importance|gesendet|datum|an|kopie|betreff|envoyé|à|pour|objet|sujet|" +
		"enviado|enviado el|enviada|enviada em|fecha|para|asunto|assunto|data|inviato|a|oggetto|verzonden|aan|onderwerp|" +
		"skickat|till|kopia|ämne|sendt|dato|til|emne|lähetetty|vastaanottaja|aihe|wysłano|wysłane|do|dw|temat|odesláno|" +
		"komu|předmět|отправлено|дата|кому|копия|тема|надіслано|elküldve|címzett|tárgy|gönderildi|kime|konu|στάλθηκε|" +
		"προς|θέμα|trimis|către|subiect|发送时间|日期|收件人|抄送|主题|寄件日期|收件者|副本|主旨|送信日時|日付|宛先|件名|" +
		"보낸 날짜|날짜|받는 사람|받는사람|참조|제목|נשלח|אל|נושא|تم الإرسال|إلى|الموضوع|"
)

// headerBlock counts the lines of a From/Sent/To/Subject block that lines begin with, a rule above it included.
func headerBlock(lines []string) int {
	start := 0
	if isRule(lines[0]) {
		for start = 1; start < min(len(lines), 4) && isBlank(lines[start]); {
			start++
		}
	}
	if isForeignHeader(lines[start:]) {
		return start + 4
	}
	from, others, end := false, 0, 0
	// A long list of recipients wraps, so up to five lines without a label may lie in between.
	for i := start; i < min(len(lines), start+30, max(start+1, end+6)); i++ {
		// A block made from HTML paragraphs has an empty line after each field.
		if isBlank(lines[i]) && (i+1 == len(lines) || others >= 4 || !isOtherLabel(labelOf(lines[i+1]))) {
			break
		}
		label := labelOf(lines[i])
		switch {
		case label != "" && strings.Contains(fromLabels, label):
			from = true
		case isOtherLabel(label) && (from || others < 2):
			others++
		case !from:
			return 0
		default:
			continue
		}
		end = i + 1
	}
	// A journey has "From:, To:, Date:" too, but no address.
	if !from || others < 2 || others == 2 && !strings.Contains(strings.Join(lines[start:end], ""), "@") {
		return 0
	}
	return end
}

func isOtherLabel(label string) bool { return label != "" && strings.Contains(otherLabels, label) }

// isForeignHeader knows Outlook's block in any language by its shape: four labels, a sender, then a date.
func isForeignHeader(lines []string) bool {
	return len(lines) >= 4 && labelOf(lines[0]) != "" && strings.HasSuffix(strings.TrimSpace(lines[0]), ">") &&
		!slices.ContainsFunc(lines[:4], func(line string) bool { return labelOf(line) == "" || len(line) > longestHeading }) &&
		hasAddress.MatchString(lines[0]) && hasDate.MatchString(lines[1]) && hasTime.MatchString(lines[1])
}

// labelOf returns "|from|" for "*From:* Bob".
func labelOf(line string) string {
	end := strings.IndexAny(line[:min(len(line), 40)], ":：")
	if end < 0 {
		return ""
	}
	return "|" + strings.ToLower(strings.Trim(line[:end], "* \t\u00a0\u3000")) + "|"
}

func isRule(line string) bool {
	line = strings.TrimSpace(line)
	return len(line) >= 8 && strings.Trim(line, "_-=*") == ""
}
