package config

import (
	"cmp"
	"net"
	"slices"
)

// Preset is what is known of a mail provider.
type Preset struct {
	// FilesSent says that the provider itself puts a copy of sent mail in the Sent folder.
	FilesSent bool

	imap, smtp endpoint
	// domains are those that the provider gives its own users.
	domains []string
}

type endpoint struct{ server, security string }

var presets = map[string]Preset{
	"gmail": {
		FilesSent: true,
		imap:      endpoint{"imap.gmail.com:993", SecurityTLS},
		smtp:      endpoint{"smtp.gmail.com:465", SecurityTLS},
		domains:   []string{"gmail.com", "googlemail.com"},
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
	},
	"fastmail": {
		imap:    endpoint{"imap.fastmail.com:993", SecurityTLS},
		smtp:    endpoint{"smtp.fastmail.com:465", SecurityTLS},
		domains: []string{"fastmail.com", "fastmail.fm"},
	},
	"icloud": {
		imap:    endpoint{"imap.mail.me.com:993", SecurityTLS},
		smtp:    endpoint{"smtp.mail.me.com:587", SecurityStartTLS},
		domains: []string{"icloud.com", "me.com", "mac.com"},
	},
	"proton": {
		FilesSent: true,
		imap:      endpoint{"127.0.0.1:1143", SecurityStartTLS},
		smtp:      endpoint{"127.0.0.1:1025", SecurityStartTLS},
		domains:   []string{"proton.me", "protonmail.com", "protonmail.ch", "pm.me"},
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

// ProviderOf names the provider that an address is sure to be with, if any.
func ProviderOf(address Address) string {
	for name, preset := range presets {
		if slices.Contains(preset.domains, address.Domain()) {
			return name
		}
	}
	return ""
}

// applyProvider fills in what the file leaves out of [imap] and [smtp].
func (c *Config) applyProvider() {
	if c.Provider == "" {
		return
	}
	preset := c.Preset()
	if c.Provider == "outlook" && ProviderOf(c.Address) == "outlook" {
		preset.smtp.server = "smtp-mail.outlook.com:587"
	}
	if c.IMAP.Address == "" || c.IMAP.Password.IsSet() || c.OAuth != nil {
		c.IMAP.Username = cmp.Or(c.IMAP.Username, c.Address.Address)
	}
	c.IMAP.fill(preset.imap)

	// The login is lent only to the provider's own SMTP server, never to one named in the file.
	if c.SMTP.Address == "" {
		c.SMTP.borrowLogin(c.IMAP.Server, c.Provider == "icloud", c.Address.Address)
	} else if c.SMTP.Password.IsSet() {
		c.SMTP.Username = cmp.Or(c.SMTP.Username, c.Address.Address)
	}
	if host, _, ok := splitHostPort(c.IMAP.Address, imapPorts.tls); ok && host != "" && preset.smtp.server == "" {
		preset.smtp.server = net.JoinHostPort(host, smtpPorts.tls)
		if c.SMTP.Security != "" && c.SMTP.Security != SecurityTLS {
			preset.smtp.server = net.JoinHostPort(host, smtpPorts.plain)
		}
	}
	c.SMTP.fill(preset.smtp)
}

func (s *Server) fill(preset endpoint) {
	if s.Address == "" || s.Address == preset.server {
		s.Address, s.Security = preset.server, cmp.Or(s.Security, preset.security)
	}
}

func (s *Server) borrowLogin(from Server, fullAddress bool, address string) {
	if fullAddress {
		from.Username = address
	}
	s.Username, s.Password = cmp.Or(s.Username, from.Username), cmp.Or(s.Password, from.Password)
	if s.CAFile == "" && s.CertificateSHA256 == "" {
		s.CAFile, s.CertificateSHA256 = from.CAFile, from.CertificateSHA256
	}
}
