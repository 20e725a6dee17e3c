package rules

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"nightmail/mailgw/internal/message"
)

// Words are listed between blanks.
const (
	greetings = " hi hello hey dear hiya morning good afternoon evening hallo liebe lieber moin servus guten morgen tag " +
		"bonjour salut cher chère hola ciao olá oi hoi beste hej hei cześć ahoj привет здравствуй здравствуйте 你好 您好 こんにちは "
	// leadIns may stand between the start of a sentence and the bot's name.
	leadIns = greetings + "and also so ok okay now but please thanks thank you und et y e "
	// gratitude is what makes a text thanks or the like.
	gratitude = " thanks thank thx ty tnx cheers appreciated appreciate grateful ok okay great perfect noted understood " +
		"excellent brilliant awesome wonderful lovely nice cool helpful helps helped works worked got good super amazing fantastic " +
		"sense danke dank dankeschön perfekt prima klar merci parfait gracias perfecto genial vale grazie perfetto obrigado " +
		"obrigada bedankt dankjewel tack tak takk kiitos dziękuję dzięki děkuji díky köszönöm teşekkürler teşekkür ευχαριστώ " +
		"спасибо благодарю отлично дякую תודה شكرا شكراً 감사합니다 고맙습니다 고마워 "
	// fillers may stand beside it.
	fillers = greetings + "you a lot lots so very much many million it that this s is was all for the your my help answer reply " +
		"response explanation quick detailed again really indeed i ll just exactly what needed sounds looks makes now and " +
		"useful clear best regards kind wishes br everyone both have day weekend " +
		"vielen herzlichen besten schön sehr dir das hilft alles viele grüße gruß für die antwort beaucoup bien c est très " +
		"cordialement muchas mil saludos mille tante muito je wel u hartelijk så mycket mange tusen paljon bardzo moc ederim " +
		"большое огромное רבה جزيلا جزيلاً "
	// requests begin a short line that is a question without its mark.
	requests = " how what why when where who which whose can could should would is are do does explain write tell give " +
		"translate summarize summarise draft list compare describe calculate find make show wie was warum wann wo wer " +
		"erkläre comment pourquoi quel quelle cómo qué perché как что почему "
)

var unspacedThanks = regexp.MustCompile(`^(好的|收到|明白了?|非常|十分|太|[谢謝多感][谢謝][你您了啦]?|辛苦了|どうも|ありがとう(ございま(す|した))?|助かりました|了解(です|しました)?|承知しました)+$`)

func among(list, word string) bool { return strings.Contains(list, " "+word+" ") }

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || r == '\ufe0f' })
}

func hasQuestionMark(text string) bool { return strings.ContainsAny(text, "?？؟❓🤔") }

// pleasantry reports whether a text has nothing but courtesies and the given names, and whether it thanks.
func pleasantry(text string, names ...string) (only, thanks bool) {
	if len(text) > 300 || hasQuestionMark(text) {
		return false, false
	}
	known := words(strings.Join(names, " "))
	found := words(strings.NewReplacer("+1", "ok", "will do", "ok").Replace(strings.ToLower(text)))
	for _, word := range found {
		switch {
		case among(gratitude, word), unspacedThanks.MatchString(word):
			thanks = true
		case !among(fillers, word) && !slices.Contains(known, word) && word != "please":
			return false, false
		}
	}
	emoji := len(found) == 0 && strings.ContainsFunc(text, func(r rune) bool { return unicode.Is(unicode.So, r) || r == ')' })
	return true, (thanks || emoji) && !slices.Contains(found, "please")
}

// isShortLine reports whether the text below a command word is too slight to be a question.
func isShortLine(text string, names ...string) bool {
	if only, _ := pleasantry(text, names...); only {
		return true
	}
	found := words(text)
	if len(found) > 0 && found[0] == "please" {
		found = found[1:]
	}
	// Counting bytes gives the denser scripts fewer characters.
	return len(text) <= 40 && len(found) <= 6 && !strings.Contains(text, "\n") && !hasQuestionMark(text) &&
		(len(found) == 0 || !among(requests, found[0]))
}

// namesOf lists what people may call the bot.
func namesOf(bot message.Address) []string {
	local, _, _ := strings.Cut(message.Lower(bot.Address), "@")
	name := strings.ToLower(strings.TrimSpace(bot.Name))
	names := []string{name, local}
	if first := words(name); len(first) > 1 && first[0] != "the" {
		names = append(names, first[0])
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// addresses tells speaking to the bot ("Kimi, …", "@kimi", "…, Kimi?") from speaking of it ("Kimi says…").
func addresses(text string, bot message.Address) bool {
	text = strings.ToLower(text)
	for _, name := range namesOf(bot) {
		for start := 0; ; {
			found := strings.Index(text[start:], name)
			if found < 0 {
				break
			}
			start += found + len(name)
			if isCall(text[max(0, start-len(name)-60):start-len(name)], text[start:min(len(text), start+60)]) {
				return true
			}
		}
	}
	return false
}

// isCall judges a name by the text before and after it.
func isCall(before, after string) bool {
	last, size := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	if continuesWord(last) || continuesWord(next) || next == '\'' || next == '’' {
		return false
	}
	if last == '@' || last == '+' { // Outlook's and Gmail's mentions, but not an address's domain
		previous, _ := utf8.DecodeLastRuneInString(before[:len(before)-size])
		return !continuesWord(previous)
	}
	if next == '@' || next == '.' && len(after) > 1 && continuesWord(rune(after[1])) {
		return false
	}
	before, after = strings.TrimRight(before, " \t*_"), strings.TrimLeft(after, " \t\u00a0*_")
	sentence := before[strings.LastIndexAny(before, "\n.!?:;。！？")+1:]
	lead := words(strings.ToValidUTF8(sentence, ""))
	opens := !slices.ContainsFunc(lead, func(word string) bool { return !among(leadIns, word) })
	greeted := len(lead) > 0 && among(greetings, lead[0]) && len(lead) <= 5
	next, _ = utf8.DecodeRuneInString(after)
	following := append(words(after), "", "")
	setOff := after == "" || strings.ContainsRune("\n,，、:：;!！?？-–—さ请你", next)
	afterComma := strings.HasSuffix(before, ",") || strings.HasSuffix(before, "，")
	switch {
	case opens || greeted:
		return setOff || startsRequest(following) || len(lead) == 1 && (greeted || next == '.')
	case afterComma:
		return hasQuestionMark(string(next)) || next == ',' && startsRequest(following) || following[0] == "please"
	}
	// "A question for Kimi: …"
	return next == ':' && len(lead) > 0 && among(" for to an für pour para ", lead[len(lead)-1])
}

// startsRequest tells "Kimi can you…" from "Kimi can be slow".
func startsRequest(following []string) bool {
	if among(" can could should would will is are do does was ", following[0]) {
		return among(" you we i it this that there ", following[1])
	}
	return following[0] == "please" || following[0] == "bitte" || among(requests, following[0])
}

func continuesWord(r rune) bool {
	return unicode.IsDigit(r) || unicode.In(r, unicode.Latin, unicode.Cyrillic, unicode.Greek)
}

// outlookReaction is the mail that Outlook sends for a reaction when the recipient is not on Exchange.
// In other languages it is known by the picture's name.
var outlookReaction = regexp.MustCompile(`^((\[\w+\]|\PL{1,8})?[\s|]*[^\n?]{1,80} reacted (to your message:|via Gmail\b.{0,200})|` +
	`\[(like|heart|celebrate|laugh|surprised|sad)\][\s|]*[^\n?]{1,120}[:：])[\s|_]*$`)
