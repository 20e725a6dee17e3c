package authenticity

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/emersion/go-msgauth/dkim"

	"nightmail/mailgw/internal/message"
)

const (
	received = "Received: from out.example.org by mx; Tue, 3 Mar 2026 21:14:05 +0100\n"
	from     = "From: alice@example.org\n"
	pass     = "dmarc=pass header.from=example.org"
	noPass   = "dkim=none; spf=softfail smtp.mailfrom=alice@example.org; dmarc=none header.from=example.org"
)

func fields(values ...string) string {
	return "Authentication-Results: " + strings.Join(values, "\nAuthentication-Results: ") + "\n"
}

func check(t *testing.T, provider, header string) error {
	c := Checker{Provider: provider, Own: message.Address{Address: "bot@example.org"}}
	if provider == "" || provider == "dovecot" {
		c.TrustedServers = []string{"MX.example.net"}
	}
	return c.Check(t.Context(), message.Parse([]byte(header+"\nHello\n")))
}

var oneVerdict = map[string]bool{
	"mx.example.net; " + pass: true,
	`"MX.Example.NET" 1 (v; 2); DMARC / 1 = (x) PASS (p=none (a;b)) Header.From = "Example.ORG"`: true,
	"mx.example.net; dkim=pass header.d=mail.example.org":                                        true,
	"mx.example.net; dkim=pass reason=\"a; b\" header.i=@example.org header.b=ab/c+d==":          true,
	"mx.example.net; spf=pass smtp.mailfrom=SRS0=a=b@bounce.example.org":                         true,
	"mx.example.net; spf=pass smtp.mailfrom=example.org;":                                        true,

	"mx.example.net; none":                                                            false,
	"mx.example.net; dmarc=pass":                                                      false,
	"mx.example.net; dmarc=passed header.from=example.org":                            false,
	"mx.example.net; dmarc=pass header.from=evil.example":                             false,
	"mx.example.net; dkim=pass header.d=org":                                          false,
	"mx.example.net; dkim=pass header.d=notexample.org":                               false,
	"mx.example.net; dkim=pass header.d=example.org.evil.example":                     false,
	"mx.example.net; dkim=pass header.d=evil.example header.i=@example.org":           false,
	"mx.example.net; dkim=pass header.d=evil.example; dkim=fail header.d=example.org": false,
	"mx.example.net; spf=pass smtp.helo=example.org smtp.mailfrom=evil.example":       false,
	"mx.example.net; arc=pass (i=1 " + pass + "); iprev=pass":                         false,
	"mx.example.net/4F2A; " + pass:                                                    false,
	"evil.example (mx.example.net); " + pass:                                          false,
	// The envelope's sender is the forger's to choose.
	`mx.example.net; spf=pass smtp.mailfrom="a@example.org"@evil.example`:                                      false,
	`mx.example.net; spf=pass smtp.mailfrom="; ` + pass + ` "@evil.example`:                                    false,
	`mx.example.net; spf=pass (domain of "a); ` + pass + ` ("@evil.example) smtp.mailfrom=x@evil.example`:      false,
	`mx.example.net; spf=pass smtp.mailfrom=a@evil.example smtp.mailfrom=a@example.org`:                        false,
	`mx.example.net; spf=none smtp.mailfrom=a; ` + pass + ` @evil.example; dmarc=fail header.from=example.org`: false,
}

func TestTopmostVerdict(t *testing.T) {
	for field, want := range oneVerdict {
		if err := check(t, "", fields(field)+from); (err == nil) != want {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func TestAlignmentKnowsPublicSuffixes(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a.shop.co.uk", "shop.co.uk"}: true, {"evil.co.uk", "shop.co.uk"}: false, {"a.github.io", "b.github.io"}: false,
		{"xn--bcher-kva.example", "bücher.example"}: true, {"gmaİl.com", "gmail.com"}: false, {"", ""}: false,
	} {
		if aligned(pair[0], pair[1]) != want {
			t.Errorf("%q: want %t", pair, want)
		}
	}
}

func TestProviders(t *testing.T) {
	const fm, pm, inside = "phl-mx-03.messagingengine.com; ", "mail.protonmail.ch; ", "X-MS-Exchange-Organization-AuthAs: Internal\n"
	const signed = "dkim=pass header.d=example.org"
	fastmail := func(last string) string { return fields(fm+"x-csa=none", fm+"bimi=none", fm+"arc=none", fm+last) }
	icloud := func(dmarc string) string {
		return fields("bimi.icloud.com; bimi=skipped", "arc.icloud.com; arc=none") + "X-DMARC-Info: x\n" +
			fields("dmarc.icloud.com; "+dmarc, "dkim-verifier.icloud.com; dkim=none", "spf.icloud.com; spf=none")
	}
	unproven := fields(pm+"dmarc=none header.from=example.org", pm+"spf=none smtp.mailfrom=example.org", pm+"arc=none")
	for _, c := range []struct {
		provider, name, header string
		want                   bool
	}{
		{"", "a second field", fields("mx.example.net; arc=none", "mx.example.net; "+pass) + from, false},
		{"", "a trusted field below another", fields("other.example; none", "mx.example.net; "+pass) + from, false},

		{"gmail", "real", received + fields("mx.google.com; dkim=pass header.i=@example.org") + from, true},
		{"gmail", "forged below", fields("mx.google.com; "+noPass, "mx.google.com; "+pass) + from, false},
		{"gmail", "forged alone", received + from + fields("mx.google.com; "+pass), false},
		{"gmail", "no id", fields(pass) + from, false},

		{"outlook", "real", fields("spf=pass (sender IP is 192.0.2.1) smtp.mailfrom=example.org; example.net; dkim=none header.d=none;"+
			"dmarc=bestguesspass action=none header.from=example.org;compauth=pass reason=109") + from, true},
		{"outlook", "forged below", fields(noPass, pass) + from, false},
		{"outlook", "compauth alone", fields(noPass+";compauth=pass") + from, false},
		{"outlook", "colleague", from + inside + fields("dkim=none header.d=none;dmarc=none header.from=example.org;"), true},
		{"outlook", "forged mark", fields(noPass) + from + inside, false},
		{"outlook", "second mark", "X-MS-Exchange-Organization-AuthAs: Anonymous\n" + from + inside, false},
		{"outlook", "mark on another domain", "From: alice@example.com\n" + inside, false},
		{"gmail", "Exchange's mark", from + inside, false},

		{"fastmail", "real", fastmail(pass) + received + from, true},
		{"fastmail", "forged fifth", fastmail("dkim=none") + fields(fm+pass) + from, false},
		{"fastmail", "forged after three", fields(fm+"arc=none", fm+"spf=none", fm+pass) + from, false},
		{"fastmail", "forged below Received", fields(fm+"arc=none") + received + fields(fm+pass) + from, false},
		{"fastmail", "look-alike", fields("mx.evilmessagingengine.com; "+pass) + from, false},

		{"icloud", "real", icloud(pass) + from, true},
		{"icloud", "forged below", icloud("dmarc=none") + fields("dmarc.icloud.com; "+pass) + from, false},
		{"icloud", "forged for a missing check", fields("spf.icloud.com; spf=none", "dmarc.icloud.com; "+pass) + from, false},

		{"proton", "real", fields(pm+signed, pm+pass, pm+"spf=none", pm+"arc=none", pm+signed) + from, true},
		{"proton", "DKIM alone", from + fields("mailin012.protonmail.ch; "+signed) + unproven + fields(pm+signed), true},
		{"proton", "forged and reordered", fields(pm+pass) + unproven + from, false},
		{"proton", "forged DKIM", fields(pm+signed, pm+signed) + unproven + fields(pm+"dkim=none") + from, false},
		{"proton", "forged by a Proton user", "X-Pm-Origin: internal\n" + fields(pm+pass) + from, false},

		{"dovecot", "a field for each filter", fields("mx.example.net/4F2A; dmarc=none", "mx.example.net; "+signed) + received + from, true},
		{"dovecot", "forged below Received", fields("mx.example.net; dmarc=none") + received + fields("mx.example.net; "+signed) + from, false},
		{"dovecot", "forged second opinion", fields("mx.example.net; dkim=none", "mx.example.net; "+signed) + from, false},
		{"dovecot", "forged below a failure", fields("mx.example.net; dmarc=fail", "mx.example.net; "+signed) + from, false},

		{"postoffice", "real", fields("postoffice; auth=pass smtp.auth=alice@example.org") + "From: Alice+x@example.org\n", true},
		{"postoffice", "another login", fields("postoffice; auth=pass smtp.auth=bob@example.org") + from, false},
		{"postoffice", "not first", received + fields("postoffice; auth=pass smtp.auth=alice@example.org") + from, false},
		{"postoffice", "DMARC", fields("postoffice; "+pass) + from, false},
	} {
		if err := check(t, c.provider, c.header); (err == nil) != c.want {
			t.Errorf("%s, %s: %v", c.provider, c.name, err)
		}
	}
}

func TestFailuresNameTheSetting(t *testing.T) {
	for header, want := range map[string]string{
		"":                                  "access.trust_from_header",
		fields(pass):                        `provider = "outlook"`,
		fields("mx.other.example; " + pass): `"mx.other.example" (if that is your server, set provider or add it to access.trusted_authserv)`,
	} {
		if err := check(t, "", header+from); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDKIMWhereThereIsNoVerdict(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	sign := func(domain string) string {
		var signed bytes.Buffer
		mail := "From: alice@example.org\r\nTo: bot@example.net\r\nSubject: Hello\r\n\r\nWhy?\r\n"
		if err := dkim.Sign(&signed, strings.NewReader(mail), &dkim.SignOptions{Domain: domain, Selector: "s", Signer: key}); err != nil {
			t.Fatal(err)
		}
		return signed.String()
	}
	good := sign("mail.example.org")
	for _, c := range []struct {
		name, mail string
		dns        error
		want       string
		lookups    int
	}{
		{"signed", good, nil, "", 1},
		{"saved with a BOM and LF", "\uFEFF" + strings.ReplaceAll(good, "\r\n", "\n"), nil, "", 1},
		{"below a stranger's verdict", fields("other.example; none") + good, nil, "", 1},
		{"below the server's verdict", fields("mx.example.net; "+noPass) + good, nil, "has no pass", 0},
		{"changed", good + "And more.\r\n", nil, "signature fails", 1},
		{"with a command added", "Subject: cancel all\r\n" + good, nil, "leaves out", 1},
		{"with a recipient added", "Cc: eve@evil.example\r\n" + good, nil, "leaves out", 1},
		{"by another domain", sign("evil.example"), nil, "no DKIM signature of example.org", 0},
		{"without a key", good, &net.DNSError{IsNotFound: true}, "signature fails", 1},
		{"while DNS is down", good, &net.DNSError{IsTimeout: true}, "could not be looked up", 1},
	} {
		lookups := 0
		checker := Checker{TrustedServers: []string{"mx.example.net"}, LookupTXT: func(context.Context, string) ([]string, error) {
			lookups++
			return []string{"v=DKIM1; k=ed25519; p=" + base64.StdEncoding.EncodeToString(key.Public().(ed25519.PublicKey))}, c.dns
		}}
		err := checker.Check(t.Context(), message.Parse([]byte(c.mail)))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) || lookups != c.lookups ||
			errors.Is(err, ErrTemporary) != (c.name == "while DNS is down") {
			t.Errorf("%s: %v after %d look-ups", c.name, err, lookups)
		}
	}
}

// FuzzVerdict also writes its input into an envelope address, as servers repeat it in a comment and a property.
func FuzzVerdict(f *testing.F) {
	for field := range oneVerdict {
		f.Add(field)
	}
	f.Add("); " + pass + " (")
	f.Fuzz(func(t *testing.T, text string) {
		parseVerdict(text)
		sender := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", "", "\n", "").Replace(text) + `"@evil.example`
		field := "mx.example.net; spf=pass (domain of " + sender + " permits it) smtp.mailfrom=" + sender
		if check(t, "", fields(field)+from) == nil {
			t.Errorf("accepted %s", field)
		}
	})
}
