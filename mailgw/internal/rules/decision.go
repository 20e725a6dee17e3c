// Package rules decides what becomes of a mail. It uses no database, and no network but the policy's DNS.
package rules

import (
	"nightmail/internal/llm"
	"nightmail/mailgw/internal/message"
)

// Action is what becomes of a mail.
type Action string

// The actions.
const (
	// Answer makes a job.
	Answer Action = "answer"
	// Command is obeyed at once.
	Command Action = "command"
	// Context is kept for its thread and gets no reply.
	Context Action = "context"
	// Refuse gets a reply that names the cause.
	Refuse Action = "refuse"
	// Ignore gets no reply at all.
	Ignore Action = "ignore"
)

// Thread is what is stored of a mail's thread. The zero value is an empty database.
type Thread struct {
	// Joined says that the bot is in the thread already: an allowed person brought it in.
	Joined bool
	// Answered says that the bot has answered in the thread, or has a job that will.
	Answered bool
	// RepliesToBot says that the mail's parent is one of the bot's own.
	RepliesToBot bool
	// Known holds the texts of the stored messages, the bot's answers among them, that all of
	// Policy.Recipients may see, oldest first. Quotes of them are left out of the prompt.
	Known []string
}

// Decision is what to do with a mail, and why. An ignored mail has only Action, Reason and Temporary.
type Decision struct {
	Action Action
	// Reason is for the owner, and names the setting that would change the outcome. It holds no mail body.
	Reason string
	// Refusal tells the sender, in whole sentences, why the mail was refused and what to do.
	Refusal string
	// Temporary marks a mail ignored because a DKIM key could not be looked up. A later try may accept it.
	Temporary bool

	// Command is status, queue, help, cancel, now or retry.
	Command string
	// Argument is a job's number, "all", or empty.
	Argument string
	// InThread marks a command that was the whole text of a reply, and so means that thread's job.
	InThread bool

	// Effort is empty for the default.
	Effort llm.Effort
	// Quick asks for the remote model.
	Quick bool
	// Deadline is a tag's text, such as "by 9am" or "in 2h".
	Deadline string
	// Continue asks for the rest of the thread's last answer.
	Continue bool

	// Subject, To and Cc are the reply's.
	Subject string
	To, Cc  []message.Address
	// LeftOut counts the people on the mail who are past the cap on an answer's recipients.
	LeftOut int

	// Text is what the person newly wrote.
	Text string
	// Topic is the subject without its prefixes and our tags.
	Topic string
	// Body is what the model reads below the topic: the text, quotes that are not Known, and attachments.
	Body string
	// Prompt is Topic and Body together.
	Prompt string
	// Images are PNG, JPEG, GIF or WebP files, in the order in which Body names them.
	Images      [][]byte
	Attachments []Attachment
}

// Attachment is what became of an attached file.
type Attachment struct {
	Name string `json:"name"`
	Read bool   `json:"read"`
	// Why says why the file was skipped, or what is missing from one that was read in part.
	Why string `json:"why,omitempty"`
}
