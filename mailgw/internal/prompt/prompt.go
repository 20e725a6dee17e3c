// Package prompt words a mail thread as a conversation for the model.
//
// A prompt token costs about a second, and saved model state serves only an exact prefix. So the wording is
// brief, the first message is the same for every thread, and a turn depends only on the turns before it.
package prompt

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"nightmail/internal/llm"
)

// SharedMessages counts the leading messages that are the same in every thread.
const SharedMessages = 1

// Persona is who the model is told that it is.
type Persona struct {
	// Name is the display name of the bot's address.
	Name string
	// Instructions are the owner's addition to the system message.
	Instructions string
}

// Turn is a person's mail or, when Answer is set, one of the bot's answers.
type Turn struct {
	Name, Address string
	Subject       string
	// Received is in the owner's time zone.
	Received time.Time
	// Body is the new text, with whatever was quoted, forwarded or attached.
	Body   string
	Images [][]byte

	Answer *Answer
}

// Answer is an earlier turn of the model.
type Answer struct {
	Reasoning, Content string
	Generated          *llm.Generated
}

// Messages words the turns, oldest first.
func Messages(persona Persona, turns []Turn) []llm.Message {
	messages := []llm.Message{llm.TextMessage(llm.System, persona.text())}
	var day, subject string
	var latest time.Time
	for _, turn := range turns {
		if turn.Answer != nil {
			messages = append(messages, turn.Answer.message())
			continue
		}
		if turn.Received.After(latest) {
			latest = turn.Received
		}
		var head strings.Builder
		today := latest.Format("Today is Monday, 2 January 2006.")
		if day == "" {
			messages = append(messages, llm.TextMessage(llm.System, today))
		} else if day != today {
			head.WriteString(today + "\n")
		}
		day = today
		head.WriteString("From: " + turn.author() + "\n")
		if current := oneLine(turn.Subject); current != subject && current != "" {
			head.WriteString("Subject: " + current + "\n")
			subject = current
		}
		messages = append(messages, turn.message(head.String()))
	}
	return messages
}

func (p Persona) text() string {
	text := fmt.Sprintf("You are %s, answering email. A reply takes hours, so make it complete, and state your "+
		"assumptions rather than ask. You cannot browse or run code. Write only the reply's body, in Markdown, "+
		"in the sender's language.", cmp.Or(oneLine(p.Name), "Kimi"))
	if extra := strings.TrimSpace(p.Instructions); extra != "" {
		text += "\n\n" + extra
	}
	return text
}

func (t Turn) author() string {
	if name := oneLine(t.Name); name != "" {
		return name + " <" + oneLine(t.Address) + ">"
	}
	return oneLine(t.Address)
}

func (t Turn) message(head string) llm.Message {
	message := llm.TextMessage(llm.User, strings.TrimSpace(head+"\n"+t.Body))
	for _, image := range t.Images {
		message.Parts = append(message.Parts, llm.Part{Image: image})
	}
	return message
}

func (a Answer) message() llm.Message {
	message := llm.TextMessage(llm.Assistant, a.Content)
	message.Reasoning, message.Generated = a.Reasoning, a.Generated
	return message
}

// oneLine keeps a name or a subject from passing as another line of the turn's head.
func oneLine(text string) string {
	return strings.Join(strings.Fields(text), " ")
}
