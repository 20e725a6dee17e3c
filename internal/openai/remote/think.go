package remote

import (
	"strings"

	"nightmail/internal/llm"
)

const (
	openThink  = "<think>"
	closeThink = "</think>"

	// maxLeadingSpace is how much white space may come before an opening tag.
	maxLeadingSpace = 64
)

// thinkTags parts a thought from the response when a server leaves both in the content. Only a tag at the very start
// opens a thought, so an answer may speak of such tags.
type thinkTags struct {
	inThought, inResponse bool
	// held may turn out to be the start of a tag.
	held string
}

func (t *thinkTags) split(text string, emit func(llm.Channel, string)) {
	text, t.held = t.held+text, ""
	if !t.inThought && !t.inResponse {
		start := strings.TrimLeft(text, " \t\r\n")
		switch {
		case len(text)-len(start) > maxLeadingSpace:
			t.inResponse = true
		case strings.HasPrefix(start, openThink):
			text, t.inThought = start[len(openThink):], true
		case strings.HasPrefix(openThink, start):
			t.held = text
			return
		default:
			t.inResponse = true
		}
	}
	if t.inThought {
		thought, response, closed := strings.Cut(text, closeThink)
		if i := strings.LastIndexByte(thought, '<'); !closed && i >= 0 && strings.HasPrefix(closeThink, thought[i:]) {
			thought, t.held = thought[:i], thought[i:]
		}
		emit(llm.Thought, thought)
		text, t.inThought, t.inResponse = response, !closed, closed
	}
	emit(llm.Response, text)
}

func (t *thinkTags) flush(emit func(llm.Channel, string)) {
	if t.inThought {
		emit(llm.Thought, t.held)
	} else {
		emit(llm.Response, t.held)
	}
	t.held = ""
}

// cutUnopenedThought serves chat templates that put the opening tag in the prompt, so that only the closing one is
// streamed. A tag in code, in quotes or between words is one that the answer speaks of.
func cutUnopenedThought(content string) (thought, response string) {
	before, after, found := strings.Cut(content, closeThink)
	spokenOf := strings.Contains(before, openThink) || strings.Count(before, "`")%2 == 1 ||
		strings.TrimRight(before, ` "'(`) != before
	if !found || spokenOf {
		return "", content
	}
	return before, strings.TrimLeft(after, "\r\n")
}
