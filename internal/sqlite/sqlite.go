// Package sqlite opens durable, private, versioned SQLite databases that several processes may share.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// ErrNewer marks a database written by a later release.
var ErrNewer = errors.New("written by a newer nightmail")

const (
	busyTimeout = "busy_timeout(20000)"
	maxReaders  = 4
)

// DB is one writing connection and a few reading ones, which never wait for it.
type DB struct {
	writer, readers *sql.DB
}

// Open opens or creates the database at path, and runs the migrations that it has not yet had.
// A database's version is the number of its migrations. A newer one is refused untouched.
func Open(ctx context.Context, path string, migrations []string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	db, err := open(ctx, path, migrations)
	if err != nil {
		return nil, fmt.Errorf("database %s: %w", path, err)
	}
	return db, nil
}

func open(ctx context.Context, path string, migrations []string) (*DB, error) {
	version, err := storedVersion(ctx, path)
	if err == nil {
		err = checkVersion(version, len(migrations))
	}
	if err != nil {
		return nil, err
	}
	db := &DB{
		// secure_delete makes deleted mail unreadable in the file; fullfsync is what reaches the disk on macOS.
		writer: connect(path, 1, url.Values{"_txlock": {"immediate"}, "_pragma": {
			busyTimeout, "journal_mode(wal)", "synchronous(full)", "fullfsync(1)", "foreign_keys(1)",
			"secure_delete(1)", "journal_size_limit(16777216)",
		}}),
		readers: connect(path, maxReaders, url.Values{"_pragma": {busyTimeout, "query_only(1)"}}),
	}
	if version < len(migrations) {
		if err := db.Update(ctx, func(tx *sql.Tx) error { return migrate(tx, migrations) }); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}

func connect(path string, connections int, options url.Values) *sql.DB {
	name := url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}
	db, _ := sql.Open("sqlite", name.String()) // Fails only for an unregistered driver.
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

// storedVersion reads the version without writing, or creates an empty private file.
func storedVersion(ctx context.Context, path string) (version int, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return 0, err
	}
	if err := createPrivate(path); !errors.Is(err, fs.ErrExist) {
		return 0, err
	}
	db := connect(path, 1, url.Values{"mode": {"ro"}, "_pragma": {busyTimeout}})
	defer db.Close()
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		if hasCode(err, codes.SQLITE_NOTADB) || hasCode(err, codes.SQLITE_CORRUPT) {
			err = fmt.Errorf("%w; restore it from a backup, or move it away to start afresh", err)
		}
		return 0, err
	}
	return version, os.Chmod(path, 0o600)
}

// createPrivate never opens an existing file: closing it would drop this process's locks on it.
// SQLite gives its side files the same mode.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func checkVersion(stored, known int) error {
	if stored > known {
		return fmt.Errorf("%w (version %d; this one reads up to %d): upgrade nightmail, or restore a backup",
			ErrNewer, stored, known)
	}
	return nil
}

func migrate(tx *sql.Tx, migrations []string) error {
	// Another process may have migrated since the version was first read.
	var version int
	if err := tx.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if err := checkVersion(version, len(migrations)); err != nil {
		return err
	}
	for i := version; i < len(migrations); i++ {
		if _, err := tx.Exec(migrations[i]); err != nil {
			return fmt.Errorf("migrating to version %d: %w", i+1, err)
		}
	}
	_, err := tx.Exec("PRAGMA user_version = " + strconv.Itoa(len(migrations)))
	return err
}

// Update runs fn in a write transaction, which is on the disk when Update returns nil.
// The context bounds only the wait for the writer. Calling Update within fn deadlocks.
func (db *DB) Update(ctx context.Context, fn func(*sql.Tx) error) error {
	return transact(ctx, db.writer, fn)
}

// View runs fn on one consistent state of the database.
func (db *DB) View(ctx context.Context, fn func(*sql.Tx) error) error {
	return transact(ctx, db.readers, fn)
}

func transact(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // Does nothing after a commit.
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Scrub empties the write-ahead log, which may still hold deleted rows.
func (db *DB) Scrub(ctx context.Context) error {
	var busy, frames, moved int
	if err := db.writer.QueryRowContext(ctx, "PRAGMA wal_checkpoint(truncate)").Scan(&busy, &frames, &moved); err != nil {
		return err
	}
	if busy != 0 {
		return errors.New("the write-ahead log is in use by another process")
	}
	return nil
}

// Close closes the connections.
func (db *DB) Close() error {
	return errors.Join(db.readers.Close(), db.writer.Close())
}

// IsFull reports whether err is SQLite's way of saying that the disk is full.
func IsFull(err error) bool { return hasCode(err, codes.SQLITE_FULL) }

// IsDiskFault also takes in failed reads and writes, which is how a quota shows, and on some systems a full disk.
func IsDiskFault(err error) bool { return IsFull(err) || hasCode(err, codes.SQLITE_IOERR) }

func hasCode(err error, code int) bool {
	var failure *driver.Error
	return errors.As(err, &failure) && failure.Code()&0xff == code
}

// Collect runs a query and scans each of its rows.
func Collect[T any](tx *sql.Tx, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := tx.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

// Column scans a row of one column, for Collect.
func Column[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}
