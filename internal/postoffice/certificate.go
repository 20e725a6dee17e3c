package postoffice

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// certificateLife is under the 825 days that Apple's clients allow.
	certificateLife = 820 * 24 * time.Hour
	renewBefore     = 30 * 24 * time.Hour
)

// certificate loads the given certificate, or keeps a self-signed one. That one is replaced as seldom as can
// be, since every client must then be told to trust it again.
func (o *Office) certificate(options Options) (tls.Certificate, error) {
	if o.CertFile = options.CertFile; o.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
		if err != nil {
			err = fmt.Errorf("postoffice.cert_file and key_file must be a certificate and its key, as PEM: %w", err)
		}
		return pair, err
	}
	o.CertFile = filepath.Join(options.Dir, "postoffice-cert.pem")
	keyFile := filepath.Join(options.Dir, "postoffice-key.pem")
	hosts := listenHosts(options.IMAPListen, options.SMTPListen)
	pair, err := tls.LoadX509KeyPair(o.CertFile, keyFile)
	if err == nil {
		uncovered := slices.ContainsFunc(hosts, func(host string) bool { return pair.Leaf.VerifyHostname(host) != nil })
		if !uncovered && o.now().Add(renewBefore).Before(pair.Leaf.NotAfter) {
			return pair, nil
		}
		o.logger.Warn("replacing the post office's certificate, which expires or lacks a listening address: mail clients will ask to trust the new one")
	}
	cert, key, err := selfSigned(slices.Concat(hosts, ownNames()), o.now())
	if err != nil {
		return tls.Certificate{}, err
	}
	// After a crash between the two the pair does not load, and is made again.
	if err := errors.Join(os.WriteFile(keyFile, key, 0o600), os.WriteFile(o.CertFile, cert, 0o600)); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// listenHosts picks the hosts that the listening addresses name.
func listenHosts(addresses ...string) []string {
	var hosts []string
	for _, address := range addresses {
		if host, _, _ := net.SplitHostPort(address); host != "" && !net.ParseIP(host).IsUnspecified() {
			host, _, _ = strings.Cut(host, "%")
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// ownNames lists what clients may call this computer, as far as it knows.
func ownNames() []string {
	names := []string{"localhost", "127.0.0.1", "::1"}
	if host, err := os.Hostname(); err == nil && !strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		short, _, _ := strings.Cut(host, ".")
		names = append(names, host, short, short+".local")
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			names = append(names, network.IP.String())
		}
	}
	return names
}

func selfSigned(hosts []string, now time.Time) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "nightmail post office"},
		NotBefore:             now.Add(-24 * time.Hour),
		NotAfter:              now.Add(certificateLife),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), err
}
