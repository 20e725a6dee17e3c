package sqlite

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	first  = `CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('kept')`
	second = `ALTER TABLE notes ADD COLUMN author TEXT DEFAULT 'nobody'`
)

// query opens the database, runs one query on its writer, and closes it.
func query(t *testing.T, path string, migrations []string, text string) (value string) {
	t.Helper()
	db, err := Open(t.Context(), path, migrations)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if err := db.Update(t.Context(), func(tx *sql.Tx) error { return tx.QueryRow(text).Scan(&value) }); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestDurabilitySettingsTakeEffect(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.db")
	for pragma, want := range map[string]string{
		"journal_mode": "wal", "synchronous": "2", "fullfsync": "1", "foreign_keys": "1", "secure_delete": "1",
	} {
		if got := query(t, path, []string{first}, "PRAGMA "+pragma); got != want {
			t.Errorf("%s is %s", pragma, got)
		}
	}
}

func TestMigrationsRunOnceAndAllOrNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.db")
	query(t, path, []string{first}, "SELECT 1")
	if _, err := Open(t.Context(), path, []string{first, second, "nonsense"}); err == nil || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("got %v", err)
	}
	if got := query(t, path, []string{first, second}, "SELECT group_concat(text || author) FROM notes"); got != "keptnobody" {
		t.Error(got)
	}
}

func TestNewerOrForeignFileIsRefusedUntouched(t *testing.T) {
	newer, foreign := filepath.Join(t.TempDir(), "a.db"), filepath.Join(t.TempDir(), "b.db")
	query(t, newer, []string{first, second}, "SELECT 1")
	if err := os.WriteFile(foreign, bytes.Repeat([]byte("not a database "), 100), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, cure := range map[string]string{newer: "upgrade nightmail", foreign: "from a backup"} {
		before, _ := os.ReadFile(path)
		_, err := Open(t.Context(), path, []string{first})
		if err == nil || !strings.Contains(err.Error(), cure) || errors.Is(err, ErrNewer) != (path == newer) {
			t.Errorf("got %v", err)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s was changed", path)
		}
	}
}
