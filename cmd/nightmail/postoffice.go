package main

import (
	"fmt"
	"io"
	"log/slog"
	"net"

	"nightmail/internal/config"
	"nightmail/internal/postoffice"
)

// startPostOffice starts the built-in post office and points the config's [imap] and [smtp] at it, so that the
// gateway treats it like any provider.
func startPostOffice(cfg *config.Config, logger *slog.Logger, blameDisk func(error) bool) (*postoffice.Office, error) {
	settings := cfg.PostOffice
	office, err := postoffice.Start(postoffice.Options{
		Dir: cfg.DataDir, Bot: cfg.Address.Address, Logger: logger, BlameDisk: blameDisk,
		IMAPListen: settings.IMAPListen, SMTPListen: settings.SMTPListen, ImplicitTLS: settings.Security == config.SecurityTLS,
		CertFile: settings.CertFile, KeyFile: settings.KeyFile,
	})
	if err != nil {
		return nil, err
	}
	cfg.SMTP = config.Server{
		Address: office.SMTPAddress, Security: settings.Security, CertificateSHA256: office.CertificateSHA256,
		Username: cfg.Address.Address, Password: config.Known(office.BotPassword),
	}
	cfg.IMAP.Server = cfg.SMTP
	cfg.IMAP.Address = office.IMAPAddress
	logger.Info("the post office is open", "imap", office.IMAPAddress, "smtp", office.SMTPAddress, "security", settings.Security, "certificate", office.CertFile)
	return office, nil
}

// printAccount lists what a mail client asks for, but the password.
func printAccount(out io.Writer, user, imapAddress, smtpAddress, security string) {
	for _, server := range [][2]string{{"IMAP", imapAddress}, {"SMTP", smtpAddress}} {
		host, port, _ := net.SplitHostPort(server[1])
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "this computer's name or address"
		}
		fmt.Fprintf(out, "  %s       %s, port %s, %s\n", server[0], host, port, security)
	}
	fmt.Fprintf(out, "  User name  %s\n", user)
}
