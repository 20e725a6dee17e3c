package letter

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-message/textproto"
)

// WithoutUTF8 takes the recipients whose address is not ASCII out of a letter's header, for a server that cannot
// carry them (RFC 6531, 3.2). The same letter always gives the same bytes.
func WithoutUTF8(raw []byte) ([]byte, error) {
	if !bytes.ContainsFunc(raw, beyondASCII) {
		return raw, nil
	}
	rest := bufio.NewReader(bytes.NewReader(raw))
	fields, err := textproto.ReadHeader(rest)
	if err != nil {
		return nil, err
	}
	header := mail.Header{Header: message.Header{Header: fields}}
	for _, field := range []string{"Cc", "To"} {
		list, err := header.AddressList(field)
		if err != nil {
			return nil, err
		}
		header.SetAddressList(field, slices.DeleteFunc(list, func(a *mail.Address) bool { return strings.ContainsFunc(a.Address, beyondASCII) }))
	}
	var out bytes.Buffer
	if err := textproto.WriteHeader(&out, header.Header.Header); err != nil {
		return nil, err
	}
	_, err = rest.WriteTo(&out)
	return out.Bytes(), err
}

func beyondASCII(r rune) bool { return r > unicode.MaxASCII }
