package doctor

import (
	"context"
	"fmt"

	"nightmail/mailgw"
)

// Config notes a config that passed its own checks.
func (r *Report) Config(file string, policy mailgw.Policy) {
	r.pass("config", "%s", file)
	if policy.TrustFromHeader {
		r.warn("config", "access.trust_from_header is set, so anyone can pose as an allowed sender",
			"remove it, and set provider or access.trusted_authserv instead")
	}
}

// Mailbox tries both logins, and judges the newest mail from an allowed sender.
func (r *Report) Mailbox(ctx context.Context, account mailgw.Account, policy mailgw.Policy) {
	sample, err := account.CheckIMAP(ctx, policy)
	if r.Require("imap", err, "check server, security, username and the password under [imap]") {
		r.pass("imap", "logged in to %s", account.IMAP.Address)
		r.sample(sample, policy)
	}
	if r.Require("smtp", account.CheckSMTP(ctx), "check server, security, username and the password under [smtp]") {
		r.pass("smtp", "%s takes the bot's mail", account.SMTP.Address)
	}
}

func (r *Report) sample(sample *mailgw.Sample, policy mailgw.Policy) {
	const check = "senders"
	if sample == nil {
		r.warn(check, "the mailbox has no recent mail from an allowed sender, so nothing shows that one would be accepted",
			"send a mail to "+policy.Bot.Address+" from an address on access.allow, and run doctor again")
		return
	}
	mail := fmt.Sprintf("the mail %q from %s", sample.Subject, sample.From)
	if sample.Inspection.Action == "ignore" {
		r.Require(check, fmt.Errorf("%s would be ignored: %s", mail, sample.Inspection.Reason),
			"change the setting named above; if that mail was an automatic one, write a new one and run doctor again")
		return
	}
	r.pass(check, "%s would be accepted (%s)", mail, sample.Inspection.Action)
}
