package expertstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nightmail/expertstore/internal/drives"
	"nightmail/expertstore/internal/safetensors"
)

const (
	configName = "config.json"
	indexName  = "model.safetensors.index.json"
)

// site is what a set of folders holds.
type site struct {
	dirs []string
	// unreadable explains each folder that could not be listed.
	unreadable []error
}

func survey(dirs []string) (*site, error) {
	if len(dirs) == 0 || len(dirs) > drives.Max {
		return nil, fmt.Errorf("a model needs from 1 to %d folders, not %d", drives.Max, len(dirs))
	}
	s := &site{}
	for _, dir := range dirs {
		if dir = snapshotOf(filepath.Clean(dir)); slices.Contains(s.dirs, dir) {
			continue
		}
		s.dirs = append(s.dirs, dir)
		if _, err := os.ReadDir(dir); err != nil {
			s.unreadable = append(s.unreadable, fmt.Errorf("the model's folder %s cannot be read (%w): "+
				"check the path, and that its drive is plugged in", dir, errors.Unwrap(err)))
		}
	}
	if len(s.unreadable) == len(s.dirs) {
		return nil, errors.Join(s.unreadable...)
	}
	return s, nil
}

// snapshotOf returns the fullest snapshot if dir is a repository in Hugging Face's cache, and otherwise dir.
func snapshotOf(dir string) string {
	if _, err := os.Stat(filepath.Join(dir, configName)); err == nil {
		return dir
	}
	snapshots, _ := os.ReadDir(filepath.Join(dir, "snapshots"))
	best, most := dir, 0
	for _, snapshot := range snapshots {
		path := filepath.Join(dir, "snapshots", snapshot.Name())
		if files, _ := os.ReadDir(path); len(files) > most {
			best, most = path, len(files)
		}
	}
	return best
}

func (s *site) String() string { return strings.Join(s.dirs, ", ") }

func (s *site) readFile(name string) ([]byte, error) {
	if !safetensors.IsFileName(name) {
		return nil, fmt.Errorf("%q is not the name of a file: %w", name, fs.ErrNotExist)
	}
	var failure error
	for _, dir := range s.dirs {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			return data, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failure = err
		}
	}
	if failure != nil {
		return nil, failure
	}
	return nil, fmt.Errorf("no %s in %s: %w", name, s, fs.ErrNotExist)
}
