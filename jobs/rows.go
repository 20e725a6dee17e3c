package jobs

import (
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.sql.Exec(query, args...)
	return err
}

// execEach runs several statements that take the same arguments.
func (tx *Tx) execEach(queries []string, args ...any) error {
	for _, query := range queries {
		if err := tx.exec(query, args...); err != nil {
			return err
		}
	}
	return nil
}

// change runs a statement and reports whether it met any row.
func (tx *Tx) change(query string, args ...any) (bool, error) {
	result, err := tx.sql.Exec(query, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (tx *Tx) insert(query string, args ...any) (int64, error) {
	result, err := tx.sql.Exec(query, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// found turns a query's lack of rows from an error into an answer.
func found(err error) (bool, error) {
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// fact reads a named value, and leaves it as it is if there is none.
func (tx *Tx) fact(name string, value any) error {
	_, err := found(tx.sql.QueryRow(`SELECT value FROM facts WHERE name = ?`, name).Scan(asJSON{value}))
	return err
}

func (tx *Tx) setFact(name string, value any) error {
	return tx.exec(`INSERT OR REPLACE INTO facts VALUES (?, ?)`, name, asJSON{value})
}

func (tx *Tx) now() int64 { return millis(tx.store.now()) }

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// asTime scans what millis wrote.
type asTime struct{ to *time.Time }

func (a asTime) Scan(column any) error {
	if ms, _ := column.(int64); ms != 0 {
		*a.to = time.UnixMilli(ms)
	}
	return nil
}

// asJSON stores a value as JSON text, or scans that into a pointer.
type asJSON struct{ value any }

func (a asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(a.value)
	return string(text), err
}

func (a asJSON) Scan(column any) error {
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("found %T where JSON belongs", column)
	}
	return json.Unmarshal([]byte(text), a.value)
}

func packIDs(ids []int32) []byte {
	packed := make([]byte, 0, 4*len(ids))
	for _, id := range ids {
		packed = binary.LittleEndian.AppendUint32(packed, uint32(id))
	}
	return packed
}

func appendIDs(ids []int32, packed []byte) []int32 {
	for ; len(packed) >= 4; packed = packed[4:] {
		ids = append(ids, int32(binary.LittleEndian.Uint32(packed)))
	}
	return ids
}
