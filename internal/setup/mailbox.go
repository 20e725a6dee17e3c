package setup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"nightmail/internal/config"
)

// privateSuffixes end the domains that the internet does not deliver to.
var privateSuffixes = []string{".internal", ".home.arpa", ".home", ".lan", ".local", ".localhost", ".test"}

var passwordAdvice = map[string]string{
	"gmail":    "Gmail wants an app password, not the account's own. Turn on two-step verification, then make one in the account's settings.",
	"fastmail": "Fastmail wants an app password with access to mail, not the account's own.",
	"icloud":   "iCloud wants an app-specific password, which you make in the Apple Account's settings.",
	"proton":   "Proton Bridge must be running. Use the password that Bridge shows, not the account's own.",
}

func (i *Interview) provider(ctx context.Context) error {
	choices := append(config.Providers(), other, postOffice)
	q := question{
		flag: "--provider", text: "Provider",
		intro: "Who runs that mailbox? One of " + strings.Join(choices, ", ") + " (nightmail's own).",
		accept: func(answer string) error {
			if i.Provider = strings.ToLower(answer); !slices.Contains(choices, i.Provider) {
				return fmt.Errorf("%q is not one of %s", answer, strings.Join(choices, ", "))
			}
			return nil
		},
	}
	if i.Provider = cmp.Or(i.Provider, config.ProviderOf(i.bot)); i.Provider == "" && i.IMAP != "" {
		i.Provider = other
	}
	if i.Provider == "" {
		q.fallback = i.guessProvider(ctx)
	}
	return i.ask(ctx, &i.Provider, q)
}

func (i *Interview) guessProvider(ctx context.Context) string {
	domain := i.bot.Domain()
	if !strings.Contains(domain, ".") || slices.ContainsFunc(privateSuffixes, func(suffix string) bool { return strings.HasSuffix("."+domain, suffix) }) {
		return postOffice
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	// Without an answer there is simply no guess.
	exchangers, _ := i.LookupMX(ctx, domain)
	for _, mx := range exchangers {
		if provider := config.ProviderOfMX(mx.Host); provider != "" {
			return provider
		}
	}
	return ""
}

func (i *Interview) servers(ctx context.Context) error {
	if i.Provider == postOffice && i.IMAP+i.SMTP+i.Username+i.PasswordEnv+i.PasswordFile+i.PasswordCommand+i.ClientID+i.CAFile != "" {
		return errors.New("the built-in post office needs no server or login: leave those flags out, or choose another --provider")
	}
	if i.Provider != other && i.Provider != "dovecot" {
		return nil
	}
	if i.Provider == other {
		i.Username = cmp.Or(i.Username, i.bot.Address)
	}
	asking := i.IMAP == ""
	if err := i.server(ctx, &i.IMAP, "imap", ""); err != nil {
		return err
	}
	if err := i.server(ctx, &i.SMTP, "smtp", i.guessSMTP()); err != nil || !asking {
		return err
	}
	err := i.ask(ctx, &i.TrustedAuthserv, question{
		flag: "--trusted-authserv", text: "The server's name in Authentication-Results", fallback: "none",
		intro: "If your server checks senders, received mail has a header like \"Authentication-Results: NAME; dkim=pass\".\n" +
			"With none, nightmail answers only mail with a valid DKIM signature.",
	})
	if strings.EqualFold(i.TrustedAuthserv, "none") {
		i.TrustedAuthserv = ""
	}
	return err
}

func (i *Interview) server(ctx context.Context, answer *string, section, guess string) error {
	return i.ask(ctx, answer, question{
		flag: "--" + section, text: strings.ToUpper(section) + " server (host or host:port)", fallback: guess,
		accept: func(answer string) error { return valid(section, "server", answer) },
	})
}

func (i *Interview) guessSMTP() string {
	host, _, err := net.SplitHostPort(i.IMAP)
	if err != nil {
		host = i.IMAP
	}
	if rest, found := strings.CutPrefix(host, "imap."); found {
		host = "smtp." + rest
	}
	return host
}

func (i *Interview) login(ctx context.Context) error {
	switch {
	case i.Provider == postOffice || i.PasswordEnv+i.PasswordFile+i.PasswordCommand != "":
		return nil
	case i.Provider == "outlook":
		return i.ask(ctx, &i.ClientID, question{
			flag: "--client-id", text: "Application (client) ID",
			intro: "Outlook takes no passwords: register an application in Microsoft Entra, as docs/providers.md describes.",
		})
	case i.ClientID != "":
		return i.secret(ctx, clientSecretFile, "The application's client secret")
	}
	if advice := passwordAdvice[i.Provider]; advice != "" {
		fmt.Fprintf(i.Out, "\n%s\n", advice)
	}
	return i.password(ctx)
}

func (i *Interview) password(ctx context.Context) error {
	if err := i.secret(ctx, passwordFile, "The mailbox's password (kept in a private file beside the config)"); err != nil || i.typed(passwordFile) != "" {
		return err
	}
	return errors.New("no password was given: type it, pipe it to standard input, or use --password-env, --password-file or --password-command")
}

// Mend offers to put right a failed login, and says whether the answers have changed.
func (i *Interview) Mend(ctx context.Context, failure error) (bool, error) {
	var unverified *tls.CertificateVerificationError
	if errors.As(failure, &unverified) && i.pin == "" && i.CAFile == "" {
		return i.offerPin(ctx, fmt.Sprintf("%x", sha256.Sum256(unverified.UnverifiedCertificates[0].Raw)))
	}
	if i.typed(passwordFile) == "" || !i.Asker.Interactive() {
		return false, nil
	}
	fmt.Fprintf(i.Out, "\n%v\n", failure)
	if again, err := i.confirm(ctx, "Type the password again?", "no"); !again {
		return false, err
	}
	return true, i.password(ctx)
}

func (i *Interview) offerPin(ctx context.Context, fingerprint string) (bool, error) {
	fallback := "no"
	// Bridge always signs its own certificate, and runs on this computer.
	if i.Provider == "proton" && i.IMAP == "" && i.SMTP == "" {
		fallback = "yes"
	}
	fmt.Fprintf(i.Out, "\nThe server's certificate cannot be verified. Its SHA-256 fingerprint is\n  %s\n", fingerprint)
	trusted, err := i.confirm(ctx, "Trust this one certificate?", fallback)
	if trusted {
		i.pin = fingerprint
	}
	return trusted, err
}
