package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"nightmail/internal/config"
)

// Write saves the config if it is enough to serve, and each typed secret in a file beside it. Only the user can
// read them.
func (a *Answers) Write(file string) (*config.Config, error) {
	text := a.text()
	cfg, err := config.Parse([]byte(text), file)
	if err == nil {
		err = cfg.CheckServe()
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was written to %w", err)
	}
	dir := filepath.Dir(file)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for name, secret := range a.secrets {
		if err := writePrivate(filepath.Join(dir, name), secret+"\n"); err != nil {
			return nil, err
		}
	}
	return cfg, writePrivate(file, text)
}

func writePrivate(path, text string) error {
	// A file that exists would keep its mode.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		if err := os.Chmod(path, 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// document builds TOML, leaving out keys that have no value.
type document struct{ strings.Builder }

func (d *document) section(name, comment string) {
	d.WriteString("\n")
	if comment != "" {
		fmt.Fprintf(d, "# %s\n", comment)
	}
	fmt.Fprintf(d, "[%s]\n", name)
}

func set[T string | []string](d *document, key string, value T, comment string) {
	if len(value) == 0 {
		return
	}
	// Strings and lists of them always encode.
	line, _ := toml.Marshal(map[string]T{key: value})
	if d.WriteString(strings.TrimSpace(string(line))); comment != "" {
		d.WriteString("  # " + comment)
	}
	d.WriteString("\n")
}

func (a *Answers) text() string {
	d := &document{}
	d.WriteString("# nightmail's config. docs/configuration.md lists every key. Relative paths start at this file.\n\n")
	set(d, "address", a.Address, "the bot's own")
	set(d, "data_dir", a.DataDir, "")
	if a.Provider != postOffice && a.Provider != other {
		set(d, "provider", a.Provider, "fills in the servers, and how to tell forged mail")
	}
	d.section("access", "")
	set(d, "allow", a.Allow, "who may ask: addresses and @domains")
	set(d, "trusted_authserv", strings.Fields(a.TrustedAuthserv), "")
	a.writeMailbox(d)
	if len(a.Models) > 0 {
		d.section("model", "")
		set(d, "dirs", a.Models, "one folder for each drive")
		set(d, "memory", "auto", `or a size, like "96GiB"`)
	}
	if a.Remote != "" {
		d.section("remote", "Mail is sent to this server to be answered.")
		set(d, "url", a.Remote, "")
		set(d, "model", a.RemoteModel, "")
		set(d, "api_key_env", a.APIKeyEnv, "")
		set(d, "api_key_file", a.typed(apiKeyFile), "")
	}
	return d.String()
}

func (a *Answers) writeMailbox(d *document) {
	if a.Provider == postOffice {
		d.section("postoffice", "The built-in mail server. For other computers to reach it, listen on 0.0.0.0.")
		set(d, "imap_listen", "127.0.0.1:1143", "")
		set(d, "smtp_listen", "127.0.0.1:1587", "")
		set(d, "security", a.Security, "")
		return
	}
	if a.ClientID == "" || a.IMAP+a.Security+a.Username+a.CAFile != "" {
		a.writeServer(d, "imap", a.IMAP)
	}
	if a.SMTP+a.Security != "" {
		a.writeServer(d, "smtp", a.SMTP)
	}
	if a.ClientID != "" {
		d.section("oauth", "'nightmail login' gets the tokens.")
		set(d, "client_id", a.ClientID, "")
		set(d, "client_secret_file", a.typed(clientSecretFile), "")
	}
}

func (a *Answers) writeServer(d *document, name, server string) {
	d.section(name, "")
	set(d, "server", server, "")
	set(d, "security", a.Security, "")
	set(d, "username", a.Username, "")
	set(d, "password_env", a.PasswordEnv, "")
	set(d, "password_file", a.PasswordFile+a.typed(passwordFile), "")
	set(d, "password_command", a.PasswordCommand, "")
	set(d, "ca_file", a.CAFile, "")
	set(d, "certificate_sha256", a.pin, "the one certificate that is trusted")
}
