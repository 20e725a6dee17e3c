// Package setup interviews the owner and writes a first config.
package setup

// The answers to "which provider" that name none.
const (
	postOffice = "postoffice"
	other      = "other"
)

// The files, beside the config, for secrets that were typed.
const (
	passwordFile     = "mail-password"
	clientSecretFile = "oauth-client-secret"
	apiKeyFile       = "remote-api-key"
)

// Answers is what a first config needs. The tags make each a flag; the interview asks for those left out.
type Answers struct {
	Address string   `placeholder:"ADDRESS" help:"The bot's own address, with or without a name."`
	Allow   []string `placeholder:"WHO" help:"Who may ask: addresses and @domains."`
	DataDir string   `placeholder:"DIR" help:"Where mail and the queue are kept; without it, ~/.local/share/nightmail."`

	Provider        string `group:"Mailbox" placeholder:"NAME" help:"gmail, outlook, fastmail, icloud, proton, dovecot, other, or postoffice for the built-in one."`
	IMAP            string `group:"Mailbox" name:"imap" placeholder:"HOST:PORT" help:"The IMAP server, if the provider has none preset."`
	SMTP            string `group:"Mailbox" name:"smtp" placeholder:"HOST:PORT" help:"The SMTP server, likewise."`
	Security        string `group:"Mailbox" placeholder:"KIND" help:"tls, starttls or none, if the ports do not tell."`
	Username        string `group:"Mailbox" placeholder:"NAME" help:"The login, if it is not the address."`
	PasswordEnv     string `group:"Mailbox" xor:"login" placeholder:"VARIABLE" help:"The environment variable that holds the password."`
	PasswordFile    string `group:"Mailbox" xor:"login" placeholder:"FILE" help:"The file that holds it."`
	PasswordCommand string `group:"Mailbox" xor:"login" placeholder:"COMMAND" help:"A command that prints it."`
	ClientID        string `group:"Mailbox" xor:"login" placeholder:"ID" help:"Log in by OAuth, as this registered application."`
	CAFile          string `group:"Mailbox" name:"ca-file" placeholder:"FILE" help:"The certificate by which to verify the servers, if theirs is private."`
	TrustedAuthserv string `group:"Mailbox" placeholder:"ID" help:"The name in your own server's Authentication-Results headers."`

	Models      []string `group:"Model" name:"model" sep:"none" placeholder:"DIR" help:"A folder for the model; once for each drive."`
	Remote      string   `group:"Model" placeholder:"URL" help:"An OpenAI-compatible server that answers instead."`
	RemoteModel string   `group:"Model" placeholder:"NAME" help:"The model to ask it for."`
	APIKeyEnv   string   `group:"Model" name:"api-key-env" placeholder:"VARIABLE" help:"The environment variable that holds its API key."`

	// pin is a fingerprint that the owner has chosen to trust.
	pin string
	// secrets holds what was typed, by the name of its file.
	secrets map[string]string
}

// typed names the file of a secret if one was typed.
func (a *Answers) typed(file string) string {
	if a.secrets[file] == "" {
		return ""
	}
	return file
}
