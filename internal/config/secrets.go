package config

// Secrets lists every secret that the config may name a source for.
func (c *Config) Secrets() []Secret {
	secrets := []Secret{c.IMAP.Password, c.SMTP.Password}
	if c.OAuth != nil {
		secrets = append(secrets, c.OAuth.ClientSecret)
	}
	if c.Remote != nil {
		secrets = append(secrets, c.Remote.APIKey)
	}
	if c.HTTP != nil {
		secrets = append(secrets, c.HTTP.Token)
	}
	return secrets
}
