package message

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

// maxEnvelopes bounds the S/MIME signatures opened in a mail, each of which copies its content.
const maxEnvelopes = 2

func isSignature(p *part) bool {
	switch p.mediaType {
	case "application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature":
		return true
	case "application/pgp-keys":
		return strings.HasPrefix(p.name(), "OpenPGP_0x") // Thunderbird adds the key to every signed mail
	}
	return p.name() == "smime.p7s"
}

// isEncrypted knows PGP/MIME (RFC 3156), also after Exchange has flattened it, and Microsoft's own scheme.
func isEncrypted(p *part) bool {
	switch p.mediaType {
	case "multipart/encrypted", "application/pgp-encrypted", "application/x-microsoft-rpmsg-message":
		// An attached file that is encrypted is merely skipped.
		return !slices.Contains([]string{".gpg", ".pgp", ".asc"}, path.Ext(p.name()))
	}
	return false
}

// isSMIME tells a wrapped mail from an attached file that is signed, such as invoice.pdf.p7m.
func isSMIME(p *part) bool {
	name := strings.ToLower(p.name())
	return name == "smime.p7m" || name == "" && strings.HasSuffix(p.mediaType, "pkcs7-mime")
}

// readSMIME reads opaquely signed mail (RFC 8551, 3.5.2). The signature is not checked.
func (r *contentReader) readSMIME(p *part) string {
	if r.envelopes++; r.envelopes > maxEnvelopes {
		r.addFile(p)
		return ""
	}
	inner, ok := signedContent(p.decoded())
	if !ok {
		r.encrypted = true
		return ""
	}
	parser := parser{data: inner}
	root := parser.part("text/plain")
	r.err = parser.err
	return r.read(root)
}

// The BER tags on the way to the content.
const (
	berOctets      = 0x04
	berOID         = 0x06
	berConstructed = 0x20
	berExplicit    = 0xa0
)

const (
	oidSignedData = "\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02"
	oidData       = "\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"
)

// signedContent takes the content out of a SignedData (RFC 5652, 5.1). encoding/asn1 cannot: clients stream
// it, with indefinite lengths and in pieces. This reads on into every constructed value, so needs no stack.
func signedContent(data []byte) (content []byte, ok bool) {
	var oids []string
	for len(data) >= 2 {
		tag, length := data[0], int(data[1])
		data = data[2:]
		if size := length - 0x80; size >= 0 {
			if size > min(4, len(data)) {
				break
			}
			length = 0
			for _, b := range data[:size] {
				length = length<<8 | int(b)
			}
			data = data[size:]
		}
		inContent := len(oids) > 0 && oids[len(oids)-1] == oidData
		if inContent && tag != berExplicit && tag&^berConstructed != berOctets || len(oids) > 20 {
			break
		}
		if tag&berConstructed != 0 {
			continue
		}
		value := data[:min(length, len(data))]
		data = data[len(value):]
		switch {
		case tag == berOID:
			oids = append(oids, string(value))
		case inContent && content == nil:
			content = value[:len(value):len(value)]
		case inContent:
			content = append(content, value...)
		}
	}
	return content, len(bytes.TrimSpace(content)) > 0 && oids[0] == oidSignedData
}

// readInlinePGP takes the armour off signed text (RFC 9580, 7), and recognises a body that is ciphertext.
func readInlinePGP(text string) (plain string, encrypted bool) {
	trimmed := strings.TrimSpace(text)
	// A greeting or a gateway's banner may stand around it, but not a question.
	if before, rest, ok := strings.Cut("\n"+trimmed, "\n-----BEGIN PGP MESSAGE-----"); ok && len(before) < 400 {
		_, after, _ := strings.Cut(rest, "-----END PGP MESSAGE-----")
		return text, !strings.ContainsAny(before+after, "?？")
	}
	rest, ok := strings.CutPrefix(trimmed, "-----BEGIN PGP SIGNED MESSAGE-----")
	_, rest, hasBody := strings.Cut(rest, "\n\n")
	signed, signature, hasSignature := strings.Cut(rest, "\n-----BEGIN PGP SIGNATURE-----")
	if !ok || !hasBody || !hasSignature {
		return text, false
	}
	_, after, _ := strings.Cut(signature, "-----END PGP SIGNATURE-----")
	return strings.ReplaceAll("\n"+signed, "\n- ", "\n")[1:] + after, false
}
