package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Preset is what is known of a mail provider.
type Preset struct {
	// FilesSent says that the provider itself puts a copy of sent mail in the Sent folder.
	FilesSent bool

	imap, smtp endpoint
	// domains are those that the provider gives its own users.
	domains []string
	// exchangers are the domains of the MX hosts by which it serves customers' domains.
	exchangers []string
}

type endpoint struct{ server, security string }

var presets = map[string]Preset{
	"gmail": {
		FilesSent:  true,
		imap:       endpoint{"imap.gmail.com:993", SecurityTLS},
		smtp:       endpoint{"smtp.gmail.com:465", SecurityTLS},
		domains:    []string{"gmail.com", "googlemail.com"},
		exchangers: []string{"google.com", "googlemail.com"},
	},
	"outlook": {
		FilesSent: true,
		imap:      endpoint{"outlook.office365.com:993", SecurityTLS},
		smtp:      endpoint{"smtp.office365.com:587", SecurityStartTLS},
		domains: []string{
			"outlook.com", "hotmail.com", "live.com", "msn.com",
			"outlook.de", "outlook.fr", "outlook.es", "outlook.it", "outlook.jp",
			"hotmail.co.uk", "hotmail.de", "hotmail.fr", "hotmail.es", "hotmail.it", "live.co.uk", "live.de", "live.fr",
		},
		exchangers: []string{"outlook.com", "mx.microsoft"},
	},
	"fastmail": {
		imap:       endpoint{"imap.fastmail.com:993", SecurityTLS},
		smtp:       endpoint{"smtp.fastmail.com:465", SecurityTLS},
		domains:    []string{"fastmail.com", "fastmail.fm"},
		exchangers: []string{"messagingengine.com"},
	},
	"icloud": {
		imap:       endpoint{"imap.mail.me.com:993", SecurityTLS},
		smtp:       endpoint{"smtp.mail.me.com:587", SecurityStartTLS},
		domains:    []string{"icloud.com", "me.com", "mac.com"},
		exchangers: []string{"icloud.com"},
	},
	"proton": {
		FilesSent:  true,
		imap:       endpoint{"127.0.0.1:1143", SecurityStartTLS},
		smtp:       endpoint{"127.0.0.1:1025", SecurityStartTLS},
		domains:    []string{"proton.me", "protonmail.com", "protonmail.ch", "pm.me"},
		exchangers: []string{"protonmail.ch"},
	},
	"dovecot": {},
}

// Preset is the named provider's or the post office's, and otherwise empty.
func (c *Config) Preset() Preset {
	if c.PostOffice != nil {
		return Preset{FilesSent: true}
	}
	return presets[c.Provider]
}

// Providers lists the names that provider takes.
func Providers() []string { return slices.Sorted(maps.Keys(presets)) }

// ProviderOf names the provider that an address is sure to be with, if any.
func ProviderOf(address Address) string {
	for name, preset := range presets {
		if slices.Contains(preset.domains, address.Domain()) {
			return name
		}
	}
	return ""
}

// ProviderOfMX names the provider that runs a mail exchanger, if any.
func ProviderOfMX(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	for name, preset := range presets {
		if slices.ContainsFunc(preset.exchangers, func(domain string) bool { return strings.HasSuffix(host, "."+domain) }) {
			return name
		}
	}
	return ""
}

// applyProvider fills in what the file leaves out of [imap], [smtp] and [oauth].
func (c *Config) applyProvider() {
	if c.Provider == "" {
		return
	}
	if c.OAuth != nil {
		c.OAuth.fill(c.Provider, c.Address)
	}
	c.IMAP.fill(c.Preset().imap, c.Address, c.OAuth != nil)
	// The login is lent only to the provider's own SMTP server, never to another that the file names.
	own := c.providerSMTP()
	if c.SMTP.Address == "" || hostOf(c.SMTP.Address) == hostOf(own.server) {
		lent := c.IMAP.Server
		if c.Provider == "icloud" {
			// Its IMAP login may be the local part alone.
			lent.Username = c.Address.Address
		}
		c.SMTP.borrowLogin(lent)
	}
	c.SMTP.fill(own, c.Address, c.OAuth != nil)
}

func (c *Config) providerSMTP() endpoint {
	switch {
	case c.Provider == "outlook" && ProviderOf(c.Address) == "outlook":
		return endpoint{"smtp-mail.outlook.com:587", SecurityStartTLS}
	case c.Provider == "dovecot":
		return endpoint{server: hostOf(c.IMAP.Address)}
	}
	return c.Preset().smtp
}

func hostOf(address string) string {
	host, _, _ := splitHostPort(address, "")
	return host
}

func (s *Server) fill(preset endpoint, bot Address, oauth bool) {
	if s.Address == "" || s.Password.IsSet() || oauth {
		s.Username = cmp.Or(s.Username, bot.Address)
	}
	switch {
	case s.Address != "" && s.Address != preset.server:
	case s.Security == "" || s.Security == preset.security || isLoopback(hostOf(preset.server)):
		s.Address, s.Security = preset.server, cmp.Or(s.Security, preset.security)
	default:
		// Another kind of security is on another port.
		s.Address = cmp.Or(s.Address, hostOf(preset.server))
	}
}

func (s *Server) borrowLogin(from Server) {
	s.Username, s.Password = cmp.Or(s.Username, from.Username), cmp.Or(s.Password, from.Password)
	if s.CAFile == "" && s.CertificateSHA256 == "" {
		s.CAFile, s.CertificateSHA256 = from.CAFile, from.CertificateSHA256
	}
}
