package mailgw

import (
	"context"
	"io"
	"net/mail"

	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/rules"
)

// Policy says who may ask, and how the sender of a mail is proven.
type Policy struct {
	// Bot is the bot's own address; people call it by its name.
	Bot mail.Address
	// Allow and Admins hold addresses and @domains. An admin may also ask.
	Allow, Admins []string
	// Lists holds the List-Ids of the mailing lists whose posts are not ignored.
	Lists []string

	// Provider says how the receiving server's verdicts are read: "gmail", "outlook", "fastmail", "icloud",
	// "proton", "dovecot", "postoffice" for the built-in one, or empty for the topmost header alone.
	Provider string
	// TrustedAuthserv holds the receiving server's ids, beside those that the provider is known to use.
	TrustedAuthserv []string
	// TrustFromHeader turns the check of authenticity off, so that anyone can pose as an allowed sender.
	TrustFromHeader bool
	// LookupTXT finds DKIM keys for mail that has no verdict. If it is nil, such mail is ignored.
	LookupTXT func(ctx context.Context, name string) ([]string, error)

	// Images says that the model is shown pictures.
	Images bool
}

func (p Policy) rules() *rules.Policy {
	return &rules.Policy{
		Bot:   message.Address{Name: p.Bot.Name, Address: message.Lower(p.Bot.Address)},
		Allow: p.Allow, Admins: p.Admins, Lists: p.Lists,
		Provider: p.Provider, TrustedAuthserv: p.TrustedAuthserv, TrustFromHeader: p.TrustFromHeader, LookupTXT: p.LookupTXT,
		Images: p.Images,
	}
}

// Inspection is what would become of a mail.
type Inspection struct {
	// Action is answer, command, context, refuse or ignore.
	Action string `json:"action"`
	// Reason is for the owner, and names the setting that would change the outcome.
	Reason string `json:"reason"`
	// Refusal is what the sender of a refused mail is told.
	Refusal string `json:"refusal,omitempty"`

	Command  string `json:"command"`
	Argument string `json:"argument"`
	// Effort, Quick and Deadline come from tags in the subject.
	Effort   string `json:"effort"`
	Quick    bool   `json:"quick,omitempty"`
	Deadline string `json:"deadline,omitempty"`

	// Subject, To and Cc are the reply's.
	Subject string   `json:"subject"`
	To      []string `json:"to"`
	Cc      []string `json:"cc"`

	// Text is what the person newly wrote, and Prompt all that the model would read of the mail.
	Text        string       `json:"text"`
	Prompt      string       `json:"prompt"`
	Attachments []Attachment `json:"attachments"`
}

// Attachment is what would become of an attached file.
type Attachment struct {
	Name string `json:"name"`
	Read bool   `json:"read"`
	// Why says why the file is skipped, or what is missing from one that is read in part.
	Why string `json:"why,omitempty"`
}

// Inspect judges a mail as the gateway would if it had stored nothing yet. It changes nothing, and fails only
// if reading does or the context ends.
func Inspect(ctx context.Context, source io.Reader, policy Policy) (Inspection, error) {
	m, err := message.Read(source)
	if err != nil {
		return Inspection{}, err
	}
	d, err := rules.Decide(ctx, m, policy.rules(), rules.Thread{})
	if err != nil {
		return Inspection{}, err
	}
	result := Inspection{
		Action: string(d.Action), Reason: d.Reason, Refusal: d.Refusal, Command: d.Command, Argument: d.Argument,
		Effort: string(d.Effort), Quick: d.Quick, Deadline: d.Deadline,
		Subject: d.Subject, To: []string{}, Cc: []string{}, Text: d.Text, Prompt: d.Prompt, Attachments: []Attachment{},
	}
	for _, a := range d.To {
		result.To = append(result.To, a.Address)
	}
	for _, a := range d.Cc {
		result.Cc = append(result.Cc, a.Address)
	}
	for _, a := range d.Attachments {
		result.Attachments = append(result.Attachments, Attachment(a))
	}
	return result, nil
}
