package postoffice

import (
	"fmt"
	"regexp"
	"strings"
)

// userAddress is narrower than what mail allows, so that a login is safe to put in a header and to type.
var userAddress = regexp.MustCompile(`^[a-z0-9_'-]+(\.[a-z0-9_'-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)*$`)

const maxAddressBytes = 254

// UserAddress turns a name or an address, as typed, into a person's address. A name gets the bot's domain.
func UserAddress(typed, bot string) (string, error) {
	address := loginAddress(typed, bot)
	if len(address) > maxAddressBytes || !userAddress.MatchString(address) {
		return "", fmt.Errorf("%q cannot be a user: use letters, digits, dots and hyphens, like alice or alice@%s", typed, domainOf(bot))
	}
	if address == untagged(bot) {
		return "", fmt.Errorf("%s is the bot, whose account looks after itself: choose another name", address)
	}
	return address, nil
}

func loginAddress(login, bot string) string {
	login = strings.ToLower(strings.TrimSpace(login))
	if !strings.Contains(login, "@") {
		return login + "@" + domainOf(bot)
	}
	return login
}

func domainOf(address string) string {
	return address[strings.LastIndexByte(address, '@')+1:]
}

// untagged gives the account that an address belongs to: Alice+tag@example.org is alice@example.org.
func untagged(address string) string {
	address = strings.ToLower(address)
	plus, at := strings.IndexByte(address, '+'), strings.LastIndexByte(address, '@')
	if plus < 0 || plus > at {
		return address
	}
	return address[:plus] + address[at:]
}
