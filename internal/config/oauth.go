package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
)

// OAuth logs in by XOAUTH2 to each server that has a username and no password. A provider's preset fills in the issuer.
type OAuth struct {
	ClientID     string `toml:"client_id"`
	ClientSecret Secret `toml:"client_secret"`
	// Tenant is Microsoft's name for an organisation.
	Tenant string `toml:"tenant"`

	// DeviceURL selects the device flow, and AuthURL otherwise the loopback redirect.
	DeviceURL string   `toml:"device_url"`
	AuthURL   string   `toml:"auth_url"`
	TokenURL  string   `toml:"token_url"`
	Scopes    []string `toml:"scopes"`
}

func (o *OAuth) finish(string) error {
	for _, endpoint := range [][2]string{{"oauth.device_url", o.DeviceURL}, {"oauth.auth_url", o.AuthURL}, {"oauth.token_url", o.TokenURL}} {
		if endpoint[1] == "" {
			continue
		}
		parsed, err := parseWebURL(endpoint[0], endpoint[1], "https://login.example.net/oauth")
		if err != nil {
			return err
		}
		if parsed.Scheme != "https" && !isLoopback(parsed.Hostname()) {
			return fmt.Errorf("%s would send tokens unencrypted: start it with https://", endpoint[0])
		}
	}
	return nil
}

// fill takes the provider's issuer, unless the file names one of its own.
func (o *OAuth) fill(provider string, address Address) {
	var preset OAuth
	switch provider {
	case "gmail":
		// Google's device flow refuses the mail scope.
		preset = OAuth{
			AuthURL: "https://accounts.google.com/o/oauth2/v2/auth", TokenURL: "https://oauth2.googleapis.com/token",
			Scopes: []string{"https://mail.google.com/"},
		}
	case "outlook":
		tenant := address.Domain()
		if ProviderOf(address) == "outlook" {
			tenant = "consumers"
		}
		issuer := "https://login.microsoftonline.com/" + url.PathEscape(cmp.Or(o.Tenant, tenant)) + "/oauth2/v2.0/"
		preset = OAuth{
			DeviceURL: issuer + "devicecode", TokenURL: issuer + "token",
			Scopes: []string{"https://outlook.office.com/IMAP.AccessAsUser.All", "https://outlook.office.com/SMTP.Send", "offline_access"},
		}
	}
	if o.DeviceURL == "" && o.AuthURL == "" && o.TokenURL == "" {
		o.DeviceURL, o.AuthURL, o.TokenURL = preset.DeviceURL, preset.AuthURL, preset.TokenURL
	}
	if o.Scopes == nil {
		o.Scopes = preset.Scopes
	}
}

func (o *OAuth) checkServe() error {
	if o.ClientID == "" {
		return errors.New("oauth.client_id is missing: register an application with the provider, and write its id (see docs/providers.md)")
	}
	if o.TokenURL == "" || o.DeviceURL == "" && o.AuthURL == "" {
		return errors.New("[oauth] has no issuer: write token_url, and device_url or auth_url; only gmail and outlook have them preset")
	}
	return nil
}
