package expertstore

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"nightmail/expertstore/internal/disk"
)

const (
	ledgerName    = ".nightmail-hashes.json"
	ledgerVersion = 1
)

// ledger records the hashes that a folder's plain files had when they were downloaded or last proven.
type ledger struct {
	Version int                    `json:"version"`
	Files   map[string]ledgerEntry `json:"files"`

	dir string
	mu  sync.Mutex
}

type ledgerEntry struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// ModifiedNanos spares an unchanged file from being hashed by every pull.
	ModifiedNanos int64 `json:"modified_nanos"`
}

// readLedger takes a damaged ledger for an empty one, and leaves a newer one alone.
func readLedger(dir string) *ledger {
	l := &ledger{dir: dir}
	data, _ := readSmall(filepath.Join(dir, ledgerName))
	if err := json.Unmarshal(data, l); err != nil || l.Version != ledgerVersion || l.Files == nil {
		l.Version, l.Files = max(l.Version, ledgerVersion), map[string]ledgerEntry{}
	}
	return l
}

func (l *ledger) entry(name, sha256 string) (ledgerEntry, error) {
	info, err := os.Stat(filepath.Join(l.dir, name))
	if err != nil {
		return ledgerEntry{}, err
	}
	return ledgerEntry{sha256, info.Size(), info.ModTime().UnixNano()}, nil
}

// proves reports whether a file had this hash, and has not been changed since.
func (l *ledger) proves(name, sha256 string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, err := l.entry(name, sha256)
	return err == nil && l.Files[name] == now
}

// note records a file's hash if it can. A read-only folder is no less usable for it.
func (l *ledger) note(name, sha256 string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, err := l.entry(name, sha256)
	if err != nil || l.Files[name] == now || l.Version != ledgerVersion {
		return
	}
	l.Files[name] = now
	if data, err := json.MarshalIndent(l, "", " "); err == nil {
		_ = disk.WriteFile(filepath.Join(l.dir, ledgerName), data, 0o644)
	}
}

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// recordedHash returns the hash that the folders themselves give a file, or "".
func (s *site) recordedHash(name string) string {
	if hash := s.sealed(name); hash != "" {
		return hash
	}
	for _, f := range s.smallFiles() {
		if f.Name == name {
			return f.SHA256
		}
	}
	for _, dir := range s.dirs {
		if hash := readLedger(dir).Files[name].SHA256; sha256Pattern.MatchString(hash) {
			return hash
		}
		// Hugging Face's cache links a large file to a blob that is named by its hash.
		if blob, _ := os.Readlink(filepath.Join(dir, name)); sha256Pattern.MatchString(filepath.Base(blob)) {
			return filepath.Base(blob)
		}
	}
	return ""
}

// hashFile reads a file past the page cache, so that it is the drive that answers, and copies it to w.
func hashFile(ctx context.Context, path string, w io.Writer, m *meter) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	memory, err := disk.Alloc(windowBytes)
	if err != nil {
		return "", err
	}
	defer disk.Free(memory)
	file := &disk.File{Locate: disk.At(path)}
	defer file.Close()
	var vector disk.Vector
	hash := sha256.New()
	for offset := int64(0); offset < info.Size() && ctx.Err() == nil; offset += windowBytes {
		length := min(windowBytes, info.Size()-offset)
		vector.Set(memory[:disk.RoundUp(length, disk.Align)])
		if err := file.Read(&vector, offset, length); err != nil {
			return "", err
		}
		if _, err := io.MultiWriter(hash, w).Write(memory[:length]); err != nil {
			return "", err
		}
		m.add(length)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), ctx.Err()
}
