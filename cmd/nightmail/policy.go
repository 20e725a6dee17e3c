package main

import (
	"net"
	"net/mail"

	"nightmail/internal/config"
	"nightmail/mailgw"
)

// mailPolicy gathers the settings that decide what becomes of a mail.
func mailPolicy(cfg *config.Config) mailgw.Policy {
	policy := mailgw.Policy{
		Bot:   mail.Address{Name: cfg.Address.Name, Address: cfg.Address.Address},
		Allow: cfg.Access.Allow, Admins: cfg.Access.Admins, Lists: cfg.Access.Lists,
		Provider: cfg.Provider, TrustedAuthserv: cfg.Access.TrustedAuthserv, TrustFromHeader: cfg.Access.TrustFromHeader,
		LookupTXT: net.DefaultResolver.LookupTXT,
		Images:    cfg.Answer.Images,
	}
	if cfg.PostOffice != nil {
		policy.Provider = "postoffice"
	}
	return policy
}
