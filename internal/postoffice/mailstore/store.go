// Package mailstore keeps the post office's users, folders and mail in one SQLite file.
package mailstore

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"errors"
	"path/filepath"
	"sync"

	"nightmail/internal/sqlite"
)

// FileName is the database's name in the data folder.
const FileName = "postoffice.db"

//go:embed schema.sql
var schema string

// ErrNotFound and ErrExists are about users, folders and messages alike.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("exists already")
)

// Store is safe for concurrent use, and beside other processes. Its calls are short, and take no context.
type Store struct {
	db *sqlite.DB

	mu      sync.Mutex
	changed chan struct{}
}

// Open opens or creates the database in a data folder.
func Open(dir string) (*Store, error) {
	db, err := sqlite.Open(context.Background(), filepath.Join(dir, FileName), []string{schema})
	if err != nil {
		return nil, err
	}
	return &Store{db: db, changed: make(chan struct{})}, nil
}

// Close waits for running queries.
func (s *Store) Close() error { return s.db.Close() }

// Changed returns a channel that is closed after this process's next write.
func (s *Store) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *Store) write(change func(*sql.Tx) error) error {
	if err := s.db.Update(context.Background(), change); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
	return nil
}

// writeOne runs a statement that must change a row.
func (s *Store) writeOne(statement string, args ...any) error {
	return s.write(func(tx *sql.Tx) error {
		return notFound(tx.QueryRow(statement+" RETURNING 1", args...).Scan(new(int)))
	})
}

func notFound(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

func (s *Store) view(look func(*sql.Tx) error) error {
	return s.db.View(context.Background(), look)
}

// read runs one query by itself.
func read[T any](s *Store, scan func(*sql.Rows) (T, error), query string, args ...any) (rows []T, err error) {
	err = s.view(func(tx *sql.Tx) error {
		rows, err = sqlite.Collect(tx, scan, query, args...)
		return err
	})
	return rows, err
}

// only returns the one row of a query by key.
func only[T any](rows []T, err error) (row T, _ error) {
	if err != nil {
		return row, err
	}
	if len(rows) == 0 {
		return row, ErrNotFound
	}
	return rows[0], nil
}
