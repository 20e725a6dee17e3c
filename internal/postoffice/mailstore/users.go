package mailstore

import (
	"database/sql"
	"errors"
	"fmt"

	"nightmail/internal/sqlite"
)

// User is an account as it was when read. Two are equal only if the password has not changed in between.
type User struct {
	ID int64
	// Address is in lower case.
	Address string
	hash    string
}

func scanUser(rows *sql.Rows) (u User, err error) {
	err = rows.Scan(&u.ID, &u.Address, &u.hash)
	return u, err
}

const selectUsers = "SELECT id, address, password FROM users "

// User finds a person or the bot.
func (s *Store) User(address string) (User, error) {
	return only(read(s, scanUser, selectUsers+"WHERE address = ?", address))
}

// People lists every user but the bot.
func (s *Store) People() ([]User, error) {
	return read(s, scanUser, selectUsers+"WHERE password != '' ORDER BY address")
}

// AddUser adds a person, with the usual folders.
func (s *Store) AddUser(address, password string) error {
	hash, err := hashPassword(password)
	if err != nil {
		return err
	}
	return s.write(func(tx *sql.Tx) error { return addUser(tx, address, hash) })
}

func addUser(tx *sql.Tx, address, hash string) error {
	var id int64
	err := tx.QueryRow("INSERT INTO users (address, password) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING id", address, hash).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrExists
	}
	if err != nil {
		return err
	}
	for _, name := range []string{Sent, "Drafts", "Archive", "Junk", "Trash"} {
		if err := addFolder(tx, id, name, `\`+name); err != nil {
			return err
		}
	}
	return addFolder(tx, id, Inbox, "")
}

// SetPassword changes a person's password.
func (s *Store) SetPassword(address, password string) error {
	hash, err := hashPassword(password)
	if err != nil {
		return err
	}
	return s.writeOne("UPDATE users SET password = ? WHERE address = ? AND password != ''", hash, address)
}

// RemoveUser deletes a person and all their folders.
func (s *Store) RemoveUser(address string) error {
	return s.writeOne("DELETE FROM users WHERE address = ? AND password != ''", address)
}

// Bot returns the bot's account, after creating it or giving it a new address. No password opens it.
func (s *Store) Bot(address string) (User, error) {
	err := s.write(func(tx *sql.Tx) error {
		if holder, err := only(sqlite.Collect(tx, scanUser, selectUsers+"WHERE address = ?", address)); err == nil && holder.hash != "" {
			return fmt.Errorf("the bot's address %s belongs to a user of the post office: change address in the config", address)
		}
		err := tx.QueryRow("UPDATE users SET address = ? WHERE password = '' RETURNING 1", address).Scan(new(int))
		if errors.Is(err, sql.ErrNoRows) {
			return addUser(tx, address, "")
		}
		return err
	})
	if err != nil {
		return User{}, err
	}
	return s.User(address)
}

// Usage counts the messages in all of a user's folders, and their bytes.
func (s *Store) Usage(user User) (messages int, bytes int64, err error) {
	err = s.view(func(tx *sql.Tx) error {
		return tx.QueryRow("SELECT count(*), coalesce(sum(size), 0) FROM messages JOIN folders ON folder = id WHERE user = ?", user.ID).Scan(&messages, &bytes)
	})
	return messages, bytes, err
}
