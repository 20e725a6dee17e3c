package config

// OAuth logs in by XOAUTH2 to each server that has a username and no password.
type OAuth struct {
	ClientID     string `toml:"client_id"`
	ClientSecret Secret `toml:"client_secret"`
}
