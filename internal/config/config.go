// Package config reads nightmail's configuration file. Each section lives in the file of its name.
//
// A key is a struct field with a toml tag. Further tags say how it is read:
//
//	default:"5m"    the value when the key is absent
//	enum:"a,b"      the values it takes, in any letter case
//	min:"0" max:"2" the range of a number
//	path:""         a file or folder: ~ is expanded, and a relative path starts at the config file
//
// A field may be a string, bool, number, time.Duration, Secret, encoding.TextUnmarshaler or a list of those. A
// section is a struct, or a pointer to one if its absence means something. A section's finish method, if it has
// one, tidies and checks it after reading.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/mail"
	"path/filepath"
	"reflect"
	"strings"
)

// Config is the whole file. A section that is a pointer is nil when the file lacks it.
type Config struct {
	// File is where the config was read from.
	File string

	Address  Address `toml:"address"`
	DataDir  string  `toml:"data_dir" path:""`
	Provider string  `toml:"provider" enum:"gmail,outlook,fastmail,icloud,proton,dovecot"`

	// Mail.
	Access     Access      `toml:"access"`
	IMAP       IMAP        `toml:"imap"`
	SMTP       Server      `toml:"smtp"`
	OAuth      *OAuth      `toml:"oauth"`
	PostOffice *PostOffice `toml:"postoffice"`

	// Answering.
	Model  *Model  `toml:"model"`
	Remote *Remote `toml:"remote"`
	Answer Answer  `toml:"answer"`
	Queue  Queue   `toml:"queue"`

	// Serving.
	HTTP *HTTP `toml:"http"`
}

// Load reads a config file, the usual one if file is empty, and checks what it holds. It requires no key:
// commands that need some call CheckAddress, CheckLogin or CheckServe.
func Load(file string) (*Config, error) {
	file, err := Locate(file)
	if err != nil {
		return nil, err
	}
	data, err := readSmallFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no config at %s: write one with 'nightmail init', or name yours with --config", file)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return Parse(data, file)
}

// Parse is Load for a config that is not on disk yet. Relative paths start at the folder of file.
func Parse(data []byte, file string) (*Config, error) {
	c := &Config{File: file}
	table, err := parseTOML(decodeText(data))
	if err == nil {
		err = decoder{dir: filepath.Dir(file)}.section(reflect.ValueOf(c).Elem(), "", table)
	}
	if err != nil {
		return nil, c.inFile(err)
	}
	return c, nil
}

func (c *Config) finish(string) (err error) {
	if c.DataDir == "" {
		if c.DataDir, err = usualDataDir(); err != nil {
			return err
		}
	}
	if c.PostOffice != nil {
		return c.finishPostOffice()
	}
	c.applyProvider()
	return errors.Join(c.IMAP.complete("imap", imapPorts), c.SMTP.complete("smtp", smtpPorts))
}

// HasMail says whether serve has a mailbox to watch. Without one it offers [http] alone.
func (c *Config) HasMail() bool {
	return c.PostOffice != nil || c.Provider != "" || c.IMAP.Server != Server{} || c.SMTP != Server{}
}

// CheckAddress reports a config that does not say who the bot is.
func (c *Config) CheckAddress() error { return c.inFile(c.checkAddress()) }

func (c *Config) checkAddress() error {
	if c.Address.Address == "" {
		return errors.New(`address is missing: put the bot's own on the first line, like address = "Kimi <bot@example.net>"`)
	}
	return nil
}

// CheckLogin reports what the config lacks for logging in to the mail servers.
func (c *Config) CheckLogin() error {
	return c.inFile(errors.Join(c.checkAddress(), c.checkMailServers()))
}

// CheckServe reports everything that serve needs and the config lacks. It reads no secret and dials nothing.
func (c *Config) CheckServe() error {
	var problems []error
	if c.HasMail() || c.HTTP == nil {
		problems = append(problems, c.checkAddress(), c.Access.checkServe(), c.checkMailServers())
	}
	if c.Model == nil && c.Remote == nil {
		problems = append(problems, errors.New("nothing would answer: add [model] with dirs, or [remote] with url and model"))
	}
	if c.Model != nil {
		problems = append(problems, c.Model.checkServe())
	}
	if c.Remote != nil {
		problems = append(problems, c.Remote.checkServe())
	}
	return c.inFile(errors.Join(problems...))
}

// inFile names the file, and lists several problems one to a line.
func (c *Config) inFile(err error) error {
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), "\n") {
		return fmt.Errorf("%s:\n  %s", c.File, strings.ReplaceAll(err.Error(), "\n", "\n  "))
	}
	return fmt.Errorf("%s: %w", c.File, err)
}

// Address is a mail address in lower case, with an optional display name.
type Address mail.Address

// UnmarshalText reads "bot@example.net" or "Kimi <bot@example.net>".
func (a *Address) UnmarshalText(text []byte) error {
	parsed, err := mail.ParseAddress(string(text))
	if err != nil {
		return fmt.Errorf(`%q is not a mail address: write it like "bot@example.net" or "Kimi <bot@example.net>"`, text)
	}
	*a = Address{Name: parsed.Name, Address: strings.ToLower(parsed.Address)}
	return nil
}

// Domain is the part after the @.
func (a Address) Domain() string {
	return a.Address[strings.LastIndexByte(a.Address, '@')+1:]
}
