package config

import "errors"

// PostOffice is the built-in mail server, in place of [imap] and [smtp].
type PostOffice struct {
	// IMAPListen and SMTPListen are host:port.
	IMAPListen string `toml:"imap_listen" default:"127.0.0.1:1143"`
	SMTPListen string `toml:"smtp_listen" default:"127.0.0.1:1587"`
	Security   string `toml:"security" enum:"starttls,tls" default:"starttls"`
	// Without CertFile and KeyFile, a certificate is generated.
	CertFile string `toml:"cert_file" path:""`
	KeyFile  string `toml:"key_file" path:""`
}

func (c *Config) finishPostOffice() error {
	if c.Provider != "" || c.OAuth != nil || c.IMAP.Server != (Server{}) || c.SMTP != (Server{}) {
		return errors.New("[postoffice] takes the place of provider, [imap], [smtp] and [oauth]: remove either it or those")
	}
	// Only people whom the owner has added can send at all.
	if c.Access.Allow == nil && c.Address.Address != "" {
		c.Access.Allow = []string{"@" + c.Address.Domain()}
	}
	p := c.PostOffice
	if (p.CertFile == "") != (p.KeyFile == "") {
		return errors.New("postoffice.cert_file and postoffice.key_file go together: give both, or neither for a generated certificate")
	}
	_, imapErr := checkListen("postoffice.imap_listen", p.IMAPListen)
	_, smtpErr := checkListen("postoffice.smtp_listen", p.SMTPListen)
	return errors.Join(imapErr, smtpErr)
}
