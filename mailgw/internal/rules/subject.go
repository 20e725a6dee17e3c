package rules

import (
	"regexp"
	"strings"

	"nightmail/internal/llm"
)

// A subject is a Subject field taken apart.
type subject struct {
	// reply is the answer's subject. It keeps the tags, so that they hold for follow-ups.
	reply string
	// topic has no prefixes and none of our tags; bare has no tags at either end.
	topic, bare string
	prefixed    bool

	effort   llm.Effort
	quick    bool
	deadline string
}

const prefixEnd = `)\s?(\[\d+\]|\(\d+\)|\^\d+)?\s?[:：]\s*`

var (
	replyPrefix   = regexp.MustCompile(`(?i)^(re|aw|antw|antwort|sv|odp|ynt|rif|vá|atb|απ|σχετ|отв|ответ|відп|回复|回覆|答复|答覆|返信|답장|회신|תשובה|השב|رد` + prefixEnd)
	forwardPrefix = regexp.MustCompile(`(?i)^(fwd?|wg|rv|doorst|továbbítás|ilt|İlt|πρθ|пересл|转发|轉寄|轉發|転送|전달|הועבר` + prefixEnd)
	// These are also words that a new subject may begin with, as in "R: plotting dates".
	doubtfulReply   = regexp.MustCompile(`(?i)^(r|res|vs|ref|réf|bls` + prefixEnd)
	doubtfulForward = regexp.MustCompile(`(?i)^(i|tr|vb|vl|enc|pd` + prefixEnd)

	endsInCommand = regexp.MustCompile(`(?i)^(\pL+ ?: ?)*[/!]?(status|queue|help|cancel|now|retry)\b[ #\d]*(all)? ?(\[.*\])?$`)

	leadingTag  = regexp.MustCompile(`^(\[[^\[\]]{0,60}\]:?|\*{2,3} ?\w+ ?\*{2,3}|(?i:\(?external\)?:|\(external\)))\s*`)
	trailingTag = regexp.MustCompile(`\s*(\[[^\[\]]{0,60}\]|\(fwd\))$`)
	ourTag      = regexp.MustCompile(`(?i)\[\s*(low|high|max|quick|(?:by|in) [^\[\]]{1,40}?)\s*\]`)
	// aTime keeps [in progress] and [by Bob] from being deadlines.
	aTime = regexp.MustCompile(`(?i)\d|\b(noon|midnight|morning|evening|tonight|today|tomorrow|hour|day|week|(mon|tues|wednes|thurs|fri|satur|sun)day)\b`)
)

func parseSubject(field string, threaded bool) subject {
	var s subject
	// kept is what stands before the topic but for reply prefixes; tags, only the tags of that.
	kept, tags, rest := "", "", field
	for {
		if reply := prefix(rest, replyPrefix, doubtfulReply, threaded); reply != "" {
			s.prefixed, rest = true, rest[len(reply):]
		} else if forward := prefix(rest, forwardPrefix, doubtfulForward, threaded); forward != "" {
			s.prefixed, kept, rest = true, kept+forward, rest[len(forward):]
		} else if tag := leadingTag.FindString(rest); tag != "" {
			if rest = rest[len(tag):]; !strings.Contains(kept, tag) {
				kept, tags = kept+tag, tags+tag
			}
		} else {
			break
		}
	}
	s.reply = "Re: " + strings.TrimSpace(kept+rest)
	if kept+rest == "" {
		s.reply = "Re: your mail"
	}
	s.topic = s.takeTags(tags + rest)
	for s.bare = rest; trailingTag.MatchString(s.bare); {
		s.bare = trailingTag.ReplaceAllString(s.bare, "")
	}
	if strings.EqualFold(s.bare, "(no subject)") || s.bare == "" && len(strings.Fields(s.topic)) < 2 {
		s.topic = ""
	}
	return s
}

// prefix takes a doubtful one only in a thread, or where nothing but a command follows.
func prefix(text string, certain, doubtful *regexp.Regexp, threaded bool) string {
	if found := certain.FindString(text); found != "" {
		return found
	}
	found := doubtful.FindString(text)
	if found != "" && (threaded || endsInCommand.MatchString(text[len(found):])) {
		return found
	}
	return ""
}

// takeTags notes our tags and returns the text without them. Of two of a kind, the last holds.
func (s *subject) takeTags(text string) string {
	text = ourTag.ReplaceAllStringFunc(text, func(tag string) string {
		switch word := strings.ToLower(strings.Trim(tag, "[] ")); {
		case word == "quick":
			s.quick = true
		case !strings.Contains(word, " "):
			s.effort = llm.Effort(word)
		case aTime.MatchString(word):
			s.deadline = strings.Trim(tag, "[] ")
		default:
			return tag
		}
		return " "
	})
	return strings.Join(strings.Fields(text), " ")
}

// A command is an order in a subject, or in the whole text of a reply.
type command struct {
	name, argument string
	// explicit marks one written with / or !.
	explicit bool
}

var commandLine = regexp.MustCompile(`(?i)^([/!]?) ?(?:(status|queue|help)|(cancel|now|retry)(?:(?: ?# ?| )0*(\d{1,18})| (all))?) ?[.!?]*$`)

func parseCommand(text string) (c command, ok bool) {
	match := commandLine.FindStringSubmatch(text)
	if match == nil {
		return command{}, false
	}
	c = command{name: strings.ToLower(match[2] + match[3]), argument: strings.ToLower(match[4] + match[5]), explicit: match[1] != ""}
	return c, c.argument != "all" || c.name == "cancel"
}
