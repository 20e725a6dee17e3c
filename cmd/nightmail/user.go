package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"nightmail/internal/bytesize"
	"nightmail/internal/config"
	"nightmail/internal/postoffice"
	"nightmail/internal/postoffice/mailstore"
	"nightmail/internal/prompt"
)

type userCommands struct {
	Add      userAddCommand      `cmd:"" help:"Give a person an account."`
	List     userListCommand     `cmd:"" help:"List the accounts."`
	Password userPasswordCommand `cmd:"" help:"Change a person's password."`
	Remove   userRemoveCommand   `cmd:"" help:"Delete an account and its mail."`
}

func withMailStore(flag configFlag, act func(*config.Config, *mailstore.Store) error) error {
	cfg, err := flag.load()
	if err != nil {
		return err
	}
	if cfg.PostOffice == nil {
		return fmt.Errorf("users belong to the built-in post office, and %s has no [postoffice]: with a provider, list people in access.allow", cfg.File)
	}
	if err := cfg.CheckAddress(); err != nil {
		return err
	}
	store, err := mailstore.Open(cfg.DataDir)
	if err != nil {
		return err
	}
	return errors.Join(act(cfg, store), store.Close())
}

// namedUser is what the commands about one person share.
type namedUser struct {
	configFlag
	Name string `arg:"" help:"An address, or a name at the bot's domain."`
}

func (n namedUser) run(mustExist bool, act func(cfg *config.Config, store *mailstore.Store, user mailstore.User) error) error {
	return withMailStore(n.configFlag, func(cfg *config.Config, store *mailstore.Store) error {
		address, err := postoffice.UserAddress(n.Name, cfg.Address.Address)
		if err != nil {
			return err
		}
		user, err := store.User(address)
		switch missing := errors.Is(err, mailstore.ErrNotFound); {
		case missing && mustExist:
			return fmt.Errorf("there is no user %s: see 'nightmail user list'", address)
		case missing:
			user.Address = address
		case err != nil:
			return err
		case !mustExist:
			return fmt.Errorf("%s has an account already: 'nightmail user password' changes its password", address)
		}
		return act(cfg, store, user)
	})
}

func askUserPassword(ctx context.Context, asker *prompt.Asker, address string) (string, error) {
	password, err := asker.NewSecret(ctx, "New password for "+address)
	if errors.Is(err, prompt.ErrNoAnswer) {
		err = errors.New("no password was given: type it at a terminal, or pipe it to standard input")
	}
	return password, err
}

type userAddCommand struct{ namedUser }

func (userAddCommand) Help() string {
	return `Asks for the password, or reads it from standard input. A running serve takes the account at once.

    nightmail user add alice
    nightmail user add bob < password.txt`
}

func (c userAddCommand) Run(ctx context.Context, term terminal) error {
	return c.run(false, func(cfg *config.Config, store *mailstore.Store, user mailstore.User) error {
		password, err := askUserPassword(ctx, prompt.New(term.in, term.err), user.Address)
		if err != nil {
			return err
		}
		if err := store.AddUser(user.Address, password); err != nil {
			return err
		}
		office := cfg.PostOffice
		fmt.Fprintf(term.out, "Added %s. Settings for a mail client:\n", user.Address)
		printAccount(term.out, user.Address, office.IMAPListen, office.SMTPListen, strings.ToUpper(office.Security))
		domain := "@" + config.Address{Address: user.Address}.Domain()
		if !slices.Contains(cfg.Access.Allow, user.Address) && !slices.Contains(cfg.Access.Allow, domain) {
			fmt.Fprintf(term.err, "The bot will not answer %s until access.allow lists that address.\n", user.Address)
		}
		return nil
	})
}

type userListCommand struct{ configFlag }

func (userListCommand) Help() string {
	return `Shows each person with the number and size of their mails.

    nightmail user list`
}

func (c userListCommand) Run(term terminal) error {
	return withMailStore(c.configFlag, func(_ *config.Config, store *mailstore.Store) error {
		people, err := store.People()
		if err != nil {
			return err
		}
		if len(people) == 0 {
			fmt.Fprintln(term.err, "There are no users yet: 'nightmail user add NAME' adds one.")
		}
		table := tabwriter.NewWriter(term.out, 0, 0, 2, ' ', 0)
		for _, person := range people {
			messages, size, err := store.Usage(person)
			if err != nil {
				return err
			}
			fmt.Fprintf(table, "%s\tmails: %d\t%v\n", person.Address, messages, bytesize.Size(size))
		}
		return table.Flush()
	})
}

type userPasswordCommand struct{ namedUser }

func (userPasswordCommand) Help() string {
	return `Asks for the new password, or reads it from standard input. Open sessions lose their access.

    nightmail user password alice`
}

func (c userPasswordCommand) Run(ctx context.Context, term terminal) error {
	return c.run(true, func(_ *config.Config, store *mailstore.Store, user mailstore.User) error {
		password, err := askUserPassword(ctx, prompt.New(term.in, term.err), user.Address)
		if err == nil {
			err = store.SetPassword(user.Address, password)
		}
		if err == nil {
			fmt.Fprintf(term.out, "Changed the password of %s.\n", user.Address)
		}
		return err
	})
}

type userRemoveCommand struct {
	namedUser
	DeleteMail bool `help:"Go ahead even if the account holds mail."`
}

func (userRemoveCommand) Help() string {
	return `What the person asked the bot stays in the queue's history until 'nightmail forget'.

    nightmail user remove alice --delete-mail`
}

func (c userRemoveCommand) Run(term terminal) error {
	return c.run(true, func(_ *config.Config, store *mailstore.Store, user mailstore.User) error {
		messages, _, err := store.Usage(user)
		if err != nil {
			return err
		}
		if messages > 0 && !c.DeleteMail {
			return fmt.Errorf("the account of %s holds mail (%d): add --delete-mail to lose it for good", user.Address, messages)
		}
		if err := store.RemoveUser(user.Address); err != nil {
			return err
		}
		fmt.Fprintf(term.out, "Removed %s.\n", user.Address)
		return nil
	})
}
