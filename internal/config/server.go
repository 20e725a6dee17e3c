package config

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// The values of Server.Security.
const (
	SecurityTLS      = "tls"
	SecurityStartTLS = "starttls"
	SecurityNone     = "none"
)

// Server is [imap] or [smtp], with the provider's preset filled in.
type Server struct {
	// Address is host:port.
	Address  string `toml:"server"`
	Security string `toml:"security" enum:"tls,starttls,none"`
	// Username is empty for no login. With one, and no Password, the login is by [oauth].
	Username string `toml:"username"`
	Password Secret `toml:"password"`
	// CAFile and CertificateSHA256 each replace the system's trusted certificates.
	CAFile            string `toml:"ca_file" path:""`
	CertificateSHA256 string `toml:"certificate_sha256"`
}

// ports holds a protocol's usual ports, with TLS from the start and without.
type ports struct{ tls, plain string }

var (
	imapPorts = ports{tls: "993", plain: "143"}
	smtpPorts = ports{tls: "465", plain: "587"}
)

// complete derives the port from the security or the reverse, and checks the result.
func (s *Server) complete(name string, usual ports) error {
	if s.Address == "" {
		return nil
	}
	port := usual.tls
	if s.Security == SecurityStartTLS || s.Security == SecurityNone {
		port = usual.plain
	}
	host, port, ok := splitHostPort(s.Address, port)
	if !ok || host == "" || port == "0" {
		return fmt.Errorf(`%s.server: %q is not a host and port: write it like "%[1]s.example.net:%[3]s"`, name, s.Address, usual.tls)
	}
	s.Address = net.JoinHostPort(host, port)
	if s.Security == "" {
		s.Security = SecurityTLS
		if port == usual.plain || port == "25" {
			s.Security = SecurityStartTLS
		}
	}
	if s.Security == SecurityNone && !isLoopback(host) {
		return fmt.Errorf(`%s.security: "none" would send mail and password unencrypted to %s, and is for loopback only: write "tls" or "starttls"`, name, host)
	}
	s.CertificateSHA256 = strings.ToLower(strings.NewReplacer(":", "", " ", "").Replace(s.CertificateSHA256))
	if pin, err := hex.DecodeString(s.CertificateSHA256); err != nil || len(pin) != 0 && len(pin) != sha256.Size {
		return fmt.Errorf("%s.certificate_sha256: write the 64 hex digits of the certificate's SHA-256 fingerprint", name)
	}
	return nil
}

func (c *Config) checkMailServers() error {
	if c.PostOffice != nil {
		return nil
	}
	if !c.HasMail() {
		return errors.New("there is no mailbox: name a provider, fill in [imap] and [smtp], or add [postoffice] for the built-in one")
	}
	if c.IMAP.Address == presets["outlook"].imap.server && (c.OAuth == nil || c.IMAP.Password.IsSet()) {
		return errors.New("the IMAP server of Outlook takes no passwords: remove any, add [oauth] with client_id, and run 'nightmail login'")
	}
	err := errors.Join(c.IMAP.checkServe("imap", imapPorts, c.OAuth), c.SMTP.checkServe("smtp", smtpPorts, c.OAuth))
	if err == nil && c.OAuth != nil {
		err = c.OAuth.checkServe()
	}
	return err
}

func (s *Server) checkServe(name string, usual ports, oauth *OAuth) error {
	switch {
	case s.Address == "":
		return fmt.Errorf(`%s.server is missing: under [%[1]s], write server = "%[1]s.example.net:%s"`, name, usual.tls)
	case s.Username == "" && s.Password.IsSet():
		return fmt.Errorf("%s.username is missing, though a password is given: add it, or remove the password for no login", name)
	case s.Username != "" && !s.Password.IsSet() && oauth == nil:
		return fmt.Errorf("%s has no password: under [%[1]s], add password_env, password_file or password_command; or add [oauth] and run 'nightmail login'", name)
	}
	return nil
}

// TLSConfig says how to verify the server.
func (s *Server) TLSConfig() (*tls.Config, error) {
	host, _, _ := net.SplitHostPort(s.Address)
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if s.CertificateSHA256 != "" {
		// The pin stands in for the usual check of issuer and name.
		config.InsecureSkipVerify, config.VerifyConnection = true, s.checkPin
	} else if s.CAFile != "" {
		certificates, err := readSmallFile(s.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(decodeText(certificates))) {
			return nil, fmt.Errorf("ca_file: %s holds no certificate: it must be PEM text, with BEGIN CERTIFICATE", s.CAFile)
		}
	}
	return config, nil
}

func (s *Server) checkPin(state tls.ConnectionState) error {
	if sum := sha256.Sum256(state.PeerCertificates[0].Raw); hex.EncodeToString(sum[:]) != s.CertificateSHA256 {
		return fmt.Errorf("the certificate of %s is not the pinned one: if you replaced it, set certificate_sha256 = \"%x\"", s.Address, sum)
	}
	return nil
}

// splitHostPort reads host:port, or a host alone if there is a usual port.
func splitHostPort(address, usualPort string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), usualPort
	}
	_, notIP := netip.ParseAddr(host)
	_, notPort := strconv.ParseUint(port, 10, 16)
	return strings.ToLower(host), port, notPort == nil && (notIP == nil || !strings.ContainsAny(host, ":/@ "))
}

// checkListen reports an address that cannot be listened on, and whether only this computer can reach it.
func checkListen(name, address string) (loopback bool, err error) {
	host, _, ok := splitHostPort(address, "")
	if !ok {
		return false, fmt.Errorf(`%s: %q is not a host and port: write it like "127.0.0.1:8025"`, name, address)
	}
	return isLoopback(host), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
