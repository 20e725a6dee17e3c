package config

import (
	"errors"
	"time"
)

// IMAP is the server that holds the bot's mailbox.
type IMAP struct {
	Server
	Mailbox string `toml:"mailbox" default:"INBOX"`
	// SentFolder is empty for the one that the server marks as such.
	SentFolder string        `toml:"sent_folder"`
	Poll       time.Duration `toml:"poll" default:"1m"`
}

func (i *IMAP) finish(string) error {
	if i.Poll == 0 {
		return errors.New(`imap.poll: write a time above zero, like "1m"`)
	}
	return nil
}
