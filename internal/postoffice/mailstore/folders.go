package mailstore

import (
	"database/sql"
	"errors"
	"strings"
	"unicode"

	"nightmail/internal/sqlite"
)

// Every new user has these folders.
const (
	Inbox = "INBOX"
	Sent  = "Sent"
)

// Separator divides a folder's name into levels.
const Separator = '/'

const maxFolderNameBytes = 1000

// Why a folder cannot be made, renamed or deleted.
var (
	ErrBadName     = errors.New("a folder cannot have that name")
	ErrHasChildren = errors.New("delete the folders inside it first")
	ErrPermanent   = errors.New("the inbox cannot be deleted")
)

// Folder is what IMAP calls a mailbox.
type Folder struct {
	// ID is also the UIDVALIDITY.
	ID   uint32
	Name string
	// Use is empty, or an attribute such as \Sent (RFC 6154).
	Use        string
	Subscribed bool
	NextUID    uint32
}

// Contains says whether other lies inside f, at any depth.
func (f Folder) Contains(other string) bool {
	return strings.HasPrefix(other, f.Name+string(Separator))
}

func scanFolder(rows *sql.Rows) (f Folder, err error) {
	err = rows.Scan(&f.ID, &f.Name, &f.Use, &f.Subscribed, &f.NextUID)
	return f, err
}

const selectFolders = "SELECT id, name, use, subscribed, next_uid FROM folders WHERE user = ? "

// Folders lists a user's folders by name.
func (s *Store) Folders(user User) ([]Folder, error) {
	return read(s, scanFolder, selectFolders+"ORDER BY name", user.ID)
}

// Folder finds one of a user's folders.
func (s *Store) Folder(user User, name string) (Folder, error) {
	return only(read(s, scanFolder, selectFolders+"AND name = ?", user.ID, name))
}

func findFolder(tx *sql.Tx, user User, name string) (Folder, error) {
	return only(sqlite.Collect(tx, scanFolder, selectFolders+"AND name = ?", user.ID, name))
}

// addFolder does nothing if the folder exists. Ids start from the clock, so that they differ from those of a
// database that this one replaced (RFC 3501, section 2.3.1.1).
func addFolder(tx *sql.Tx, user int64, name, use string) error {
	_, err := tx.Exec(`
		INSERT INTO folders (id, user, name, use)
		VALUES (max(unixepoch(), coalesce((SELECT seq + 1 FROM sqlite_sequence WHERE name = 'folders'), 0)), ?, ?, ?)
		ON CONFLICT DO NOTHING`, user, name, use)
	return err
}

// CreateFolder makes a folder and any missing above it.
func (s *Store) CreateFolder(user User, name string) error {
	name = strings.TrimSuffix(name, string(Separator))
	return s.write(func(tx *sql.Tx) error {
		if err := prepareName(tx, user, name); err != nil {
			return err
		}
		return addFolder(tx, user.ID, name, "")
	})
}

// prepareName checks that a name is usable and free, and creates its parents.
func prepareName(tx *sql.Tx, user User, name string) error {
	if len(name) > maxFolderNameBytes || strings.ContainsAny(name, "*%") || strings.ContainsFunc(name, unicode.IsControl) {
		return ErrBadName
	}
	if _, err := findFolder(tx, user, name); err == nil || strings.EqualFold(name, Inbox) {
		return ErrExists
	}
	levels := strings.Split(name, string(Separator))
	for i, level := range levels {
		if level == "" {
			return ErrBadName
		}
		if parent := strings.Join(levels[:i], string(Separator)); i > 0 && !strings.EqualFold(parent, Inbox) {
			if err := addFolder(tx, user.ID, parent, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// RenameFolder renames a folder and those inside it. The inbox leaves its children and an empty inbox behind
// (RFC 3501, section 6.3.5).
func (s *Store) RenameFolder(user User, from, to string) error {
	return s.write(func(tx *sql.Tx) error {
		folder, err := findFolder(tx, user, from)
		if err != nil {
			return err
		}
		if from != Inbox && folder.Contains(to) {
			return ErrBadName
		}
		if err := prepareName(tx, user, to); err != nil {
			return err
		}
		if _, err := tx.Exec("UPDATE folders SET name = ? WHERE id = ?", to, folder.ID); err != nil {
			return err
		}
		if from == Inbox {
			return addFolder(tx, user.ID, Inbox, "")
		}
		_, err = tx.Exec("UPDATE folders SET name = ?3 || substr(name, length(?2)) WHERE user = ?1 AND instr(name, ?2) = 1",
			user.ID, from+string(Separator), to)
		return err
	})
}

// DeleteFolder deletes a folder with its mail.
func (s *Store) DeleteFolder(user User, name string) error {
	if name == Inbox {
		return ErrPermanent
	}
	return s.write(func(tx *sql.Tx) error {
		children, err := sqlite.Collect(tx, scanFolder, selectFolders+"AND instr(name, ?) = 1", user.ID, name+string(Separator))
		if err != nil {
			return err
		}
		if len(children) > 0 {
			return ErrHasChildren
		}
		return notFound(tx.QueryRow("DELETE FROM folders WHERE user = ? AND name = ? RETURNING 1", user.ID, name).Scan(new(int)))
	})
}

// Subscribe sets whether clients show a folder.
func (s *Store) Subscribe(user User, name string, subscribed bool) error {
	return s.writeOne("UPDATE folders SET subscribed = ? WHERE user = ? AND name = ?", subscribed, user.ID, name)
}
