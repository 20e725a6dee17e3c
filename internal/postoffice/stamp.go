package postoffice

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/mail"
	"strings"
	"time"
	"unicode"

	"github.com/emersion/go-message/textproto"

	"nightmail/internal/bytesize"
	"nightmail/internal/postoffice/mailstore"
)

const maxHeaderBytes = bytesize.MiB

// stamp binds a submitted mail to its sender's login, and returns it as it will be delivered. The verdict is
// the first header, and the only one of its name.
func stamp(raw []byte, sender mailstore.User, returnPath string, now time.Time) ([]byte, error) {
	header, body, err := splitMail(withCRLF(raw))
	if err != nil {
		return nil, err
	}
	if err := checkAuthor(header, sender); err != nil {
		return nil, err
	}
	for _, name := range []string{"Authentication-Results", "Return-Path", "Bcc"} {
		header.Del(name)
	}
	var out bytes.Buffer
	out.Grow(len(raw) + bytesize.KiB)
	fmt.Fprintf(&out, "Authentication-Results: postoffice; auth=pass smtp.auth=%s\r\n", sender.Address)
	if returnPath != "" {
		returnPath = sender.Address
	}
	fmt.Fprintf(&out, "Return-Path: <%s>\r\n", returnPath)
	fmt.Fprintf(&out, "Received: by postoffice with ESMTPA; %s\r\n", now.Format(time.RFC1123Z))
	// RFC 6409, sections 8.2 and 8.3.
	if !header.Has("Date") {
		fmt.Fprintf(&out, "Date: %s\r\n", now.Format(time.RFC1123Z))
	}
	if !header.Has("Message-ID") {
		fmt.Fprintf(&out, "Message-ID: <%s@%s>\r\n", rand.Text(), domainOf(sender.Address))
	}
	if !header.Has("From") {
		fmt.Fprintf(&out, "From: %s\r\n", sender.Address)
	}
	err = textproto.WriteHeader(&out, header)
	out.Write(body)
	return out.Bytes(), err
}

func withCRLF(raw []byte) []byte {
	raw = bytes.TrimPrefix(raw, []byte("\ufeff"))
	if bytes.Count(raw, []byte("\n")) == bytes.Count(raw, []byte("\r\n")) {
		return raw
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(raw, []byte("\r\n"), []byte("\n")), []byte("\n"), []byte("\r\n"))
}

// splitMail is strict, since another parser might find a second From in a header that this one tolerated.
func splitMail(raw []byte) (header textproto.Header, body []byte, err error) {
	head, body, _ := bytes.Cut(raw, []byte("\r\n\r\n"))
	if rest, headless := bytes.CutPrefix(raw, []byte("\r\n")); headless {
		return header, rest, nil
	}
	if len(head) > maxHeaderBytes {
		return header, nil, fmt.Errorf("its header is larger than %v", bytesize.Size(maxHeaderBytes))
	}
	if bytes.Count(head, []byte("\r")) == bytes.Count(head, []byte("\r\n")) && !bytes.Contains(head, []byte{0}) {
		header, err = textproto.ReadHeader(bufio.NewReader(strings.NewReader(string(head) + "\r\n\r\n")))
		if err == nil {
			return header, body, nil
		}
	}
	return header, nil, errors.New("it must start with header lines such as Subject: Hello, and then an empty line")
}

func checkAuthor(header textproto.Header, sender mailstore.User) error {
	// Only the address matters here, so a name may be in any charset.
	parser := mail.AddressParser{WordDecoder: &mime.WordDecoder{
		CharsetReader: func(_ string, name io.Reader) (io.Reader, error) { return name, nil },
	}}
	for _, name := range []string{"From", "Sender"} {
		for i, value := range header.Values(name) {
			authors, err := parser.ParseList(strings.ToValidUTF8(value, "?"))
			if i > 0 || err != nil || len(authors) != 1 || !owns(sender, authors[0].Address) {
				return fmt.Errorf("you are logged in as %s, so %s must name that address alone", sender.Address, name)
			}
		}
	}
	return nil
}

// owns allows any +tag that could not be read as a second address.
func owns(user mailstore.User, address string) bool {
	odd := func(r rune) bool { return !unicode.IsGraphic(r) || strings.ContainsRune(` "(),:;<>\`, r) }
	return untagged(address) == user.Address && strings.Count(address, "@") == 1 && !strings.ContainsFunc(address, odd)
}
