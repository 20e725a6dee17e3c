package setup

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"strings"

	"nightmail/internal/config"
	"nightmail/internal/prompt"
)

// Interview completes Answers.
type Interview struct {
	*Answers
	Asker *prompt.Asker
	// Out takes explanations, between the questions.
	Out      io.Writer
	LookupMX func(ctx context.Context, domain string) ([]*net.MX, error)

	bot config.Address
}

// Run asks for what is missing, and checks each answer, a flag's too, as soon as it has it.
func (i *Interview) Run(ctx context.Context) error {
	i.secrets = map[string]string{}
	for _, step := range []func(context.Context) error{i.address, i.provider, i.allow, i.servers, i.login, i.model} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return i.makePathsAbsolute()
}

func (i *Interview) address(ctx context.Context) error {
	return i.ask(ctx, &i.Address, question{
		flag: "--address", text: "The bot's address",
		intro: "The bot needs a mailbox of its own, since it answers what arrives there. Without a provider, make up\n" +
			"an address such as kimi@home.internal, and nightmail will be the mail server too.",
		accept: func(answer string) error { return i.bot.UnmarshalText([]byte(answer)) },
	})
}

func (i *Interview) allow(ctx context.Context) error {
	q := question{flag: "--allow", text: "Who may ask (addresses and @domains, with commas between)", accept: func(answer string) error {
		i.Allow = strings.FieldsFunc(answer, func(r rune) bool { return strings.ContainsRune(",; ", r) })
		return valid("access", "allow", i.Allow)
	}}
	if i.Provider == postOffice {
		q.fallback = "@" + i.bot.Domain()
	}
	return i.ask(ctx, new(strings.Join(i.Allow, ",")), q)
}

func (i *Interview) model(ctx context.Context) error {
	if len(i.Models) > 0 && i.Remote == "" {
		return nil
	}
	asked := i.Remote == ""
	err := i.ask(ctx, &i.Remote, question{
		flag: "--model or --remote", text: "Folders (one for each drive, with commas between), or a URL",
		intro: "Where is the model? The full Kimi K3 takes 1.56 TB, in folders that may still be empty. Or an\n" +
			"OpenAI-compatible server can answer, such as Ollama at http://127.0.0.1:11434/v1.",
		accept: func(answer string) error {
			if asked && !looksLikeServer(answer) {
				return nil
			}
			return valid("remote", "url", answer)
		},
	})
	if err != nil {
		return err
	}
	if !looksLikeServer(i.Remote) {
		i.Models, i.Remote = folders(i.Remote), ""
		return nil
	}
	err = i.ask(ctx, &i.RemoteModel, question{flag: "--remote-model", text: "The model's name on that server"})
	if err != nil || !asked || i.APIKeyEnv != "" {
		return err
	}
	return i.secret(ctx, apiKeyFile, "Its API key, if it wants one")
}

// looksLikeServer also takes host:port, so that a forgotten http:// is pointed out.
func looksLikeServer(answer string) bool {
	beforeSlash, _, _ := strings.Cut(answer, "/")
	return strings.Contains(beforeSlash, ":")
}

// folders also undoes the quoting that a terminal adds to a folder dragged into it.
func folders(answer string) []string {
	var dirs []string
	for dir := range strings.SplitSeq(answer, ",") {
		if dir = strings.ReplaceAll(strings.Trim(dir, ` '"`), `\ `, " "); dir != "" {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// makePathsAbsolute is needed because a typed path starts at the working folder, and a config's at the config.
func (i *Interview) makePathsAbsolute() (err error) {
	paths := []*string{&i.DataDir, &i.PasswordFile, &i.CAFile}
	for n := range i.Models {
		paths = append(paths, &i.Models[n])
	}
	for _, path := range paths {
		if *path != "" && !strings.HasPrefix(*path, "~/") && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}
