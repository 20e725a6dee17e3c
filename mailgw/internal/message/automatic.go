package message

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"nightmail/internal/charset"
)

// Bounce is what a failed delivery's report says (RFC 3464).
type Bounce struct {
	// IDs may name the mail that bounced: its Message-ID first, then its References, newest first.
	IDs []string
	// Recipients could not be reached.
	Recipients []string
	// Diagnostic is the server's reason, or its status code.
	Diagnostic string
}

// Automatic names the mark of a mail that a program sent (RFC 3834), and is empty if there is none. Mailing
// lists, which mark people's mail too, are left to the caller.
func (m *Message) Automatic() string {
	h := m.Header
	switch {
	case m.Bounce != nil:
		return "a report of a failed delivery"
	case m.root.mediaType == "multipart/report":
		return "a delivery or read report"
	case h.affirms("auto-submitted"):
		return "marked Auto-Submitted"
	case strings.HasPrefix(strings.ReplaceAll(h.Get("return-path"), " ", ""), "<>"):
		return "sent with an empty return path"
	case h.Get("x-ms-exchange-generated-message-source") != "", h.Get("x-ms-exchange-inbox-rules-loop") != "",
		h.Get("x-auto-response-suppress") != "" && absenceSubject.MatchString(m.Subject):
		return "made by an Exchange rule or absence notice"
	case h.Get("x-autorespond") != "", h.affirms("x-autoreply"), h.Marked("precedence", "auto_reply"), h.Marked("x-apple-action", "vacation"):
		return "marked as an automatic reply"
	case m.From.IsRobot():
		return "from an address that takes no replies"
	}
	for p := range m.root.all() {
		if p.mediaType == "text/vnd.google.email-reaction+json" || p.header.Keyword("content-disposition") == "reaction" {
			return "an emoji reaction"
		}
		// A file that a person attaches has no method in its label.
		byHand := p != m.root && p.isAttachment() && p.parameters.word("method") == "" && !calendarSubject.MatchString(m.Subject)
		if !byHand && isCalendarResponse(p) {
			return "a calendar response"
		}
	}
	return ""
}

var (
	robot           = regexp.MustCompile(`(^|[._+-])(no[._-]?reply|do[._-]?not[._-]?reply|mailer[._-]?daemon)\d*([._+-].*)?@|^(postmaster|bounces?)([+-].*)?@`)
	calendarMethod  = regexp.MustCompile(`(?im)^METHOD:(\w+)`)
	calendarSubject = regexp.MustCompile(`(?i)^(accepted|declined|tentative|tentatively accepted):`)
	// absenceSubject counts only beside X-Auto-Response-Suppress: a person may write either, but hardly both.
	absenceSubject = regexp.MustCompile(`(?i)^(\[[^\]]*\] ?)*(automatic reply|auto-?reply|out of office( autoreply)?|automatische antwort|` +
		`abwesend|réponse automatique|respuesta automática|resposta automática|risposta automatica|automatisch antwoord|autosvar|` +
		`automatiskt? svar|automaattinen vastaus|odpowiedź automatyczna|автоматический ответ|自动答复|自動回覆|自動応答|자동 회신) ?[:：]`)
)

// IsRobot tells no-reply and mailer-daemon addresses.
func (a Address) IsRobot() bool { return robot.MatchString(a.Address) }

// isCalendarResponse knows the methods of RFC 5546 that a click sends.
func isCalendarResponse(p *part) bool {
	if p.mediaType != "text/calendar" && p.mediaType != "application/ics" {
		return false
	}
	method := p.parameters.word("method")
	if match := calendarMethod.FindSubmatch(p.head(2048)); method == "" && match != nil {
		method = strings.ToLower(string(match[1]))
	}
	return slices.Contains([]string{"reply", "counter", "declinecounter", "refresh", "cancel"}, method)
}

// head decodes only the start of a part.
func (p *part) head(size int) []byte {
	start := *p
	start.body = p.body[:min(len(p.body), size)]
	return start.decoded()
}

const reportBytes = 64 << 10

// bounce reads a standard report, or one in prose that names the recipients in its header, as Exim's does.
func (m *Message) bounce() *Bounce {
	failed := m.Header.Get("x-failed-recipients")
	if m.root.mediaType != "multipart/report" && failed == "" {
		return nil
	}
	b := &Bounce{}
	var returned Header
	for p := range m.root.all() {
		switch p.mediaType {
		case "message/delivery-status", "message/global-delivery-status":
			b.readStatus(p.head(reportBytes))
		case "message/rfc822", "text/rfc822-headers", "message/global", "message/global-headers":
			returned = (&parser{data: bytes.TrimSpace(p.head(reportBytes))}).header()
		}
	}
	if len(b.Recipients) == 0 {
		b.addRecipients(failed)
	}
	if len(b.Recipients) == 0 {
		return nil // a delay, a delivery or a reading
	}
	if returned == nil {
		returned = quotedHeader(m.root.head(reportBytes))
	}
	older := slices.Concat(m.References, ancestors(returned, ""))
	slices.Reverse(older)
	b.IDs = slices.Concat(parseIDs(returned.Get("message-id")), parseIDs(returned.Get("x-microsoft-original-message-id")), older)
	return b
}

func (b *Bounce) readStatus(report []byte) {
	for blocks := (parser{data: report}); blocks.position < len(report); {
		start := blocks.position
		block := blocks.header()
		if blocks.position == start {
			return
		}
		if block.Keyword("action") != "failed" {
			continue
		}
		_, recipient, _ := strings.Cut(block.Get("final-recipient"), ";")
		b.addRecipients(recipient)
		_, diagnostic, _ := strings.Cut(block.Get("diagnostic-code"), ";")
		if diagnostic == "" {
			diagnostic = block.Get("status")
		}
		b.Diagnostic = charset.Cut(decodeText(diagnostic, ""), 500)
	}
}

func (b *Bounce) addRecipients(list string) {
	addresses, _ := parseAddresses(list, "")
	for _, a := range addresses {
		b.Recipients = append(b.Recipients, a.Address)
	}
}

var firstQuotedField = regexp.MustCompile(`(?im)^(return-path|received|message-id):`)

// quotedHeader finds the returned mail's header in a report's prose.
func quotedHeader(text []byte) Header {
	start := firstQuotedField.FindIndex(text)
	if start == nil {
		return nil
	}
	return (&parser{data: text[start[0]:]}).header()
}
