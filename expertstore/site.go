package expertstore

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nightmail/expertstore/internal/drives"
	"nightmail/expertstore/internal/layout"
	"nightmail/expertstore/internal/safetensors"
)

const (
	configName = "config.json"
	indexName  = "model.safetensors.index.json"
	// maxSmallBytes is twice the release's index.
	maxSmallBytes = 128 << 20
)

// site is what a set of folders holds.
type site struct {
	dirs []string
	// unreadable explains each folder that could not be listed.
	unreadable []error
	// layouts has more than one only while drives are being changed. The newest is first.
	layouts []*layout.Layout
}

func survey(dirs []string) (*site, error) {
	if len(dirs) == 0 || len(dirs) > drives.Max {
		return nil, fmt.Errorf("a model needs from 1 to %d folders, not %d", drives.Max, len(dirs))
	}
	s := &site{}
	for _, dir := range dirs {
		if dir = snapshotOf(filepath.Clean(dir)); s.has(dir) {
			continue
		}
		s.dirs = append(s.dirs, dir)
		if _, err := os.ReadDir(dir); err != nil {
			s.unreadable = append(s.unreadable, unreadableError(dir, err))
		}
	}
	if len(s.unreadable) == len(s.dirs) {
		return nil, incomplete{errors.Join(s.unreadable...)}
	}
	var err error
	if s.layouts, err = layout.Find(s.dirs); err != nil {
		return nil, err
	}
	for _, l := range s.layouts {
		if l.Model != s.layouts[0].Model {
			return nil, fmt.Errorf("%s and %s hold different models: give folders of one model", s.layouts[0], l)
		}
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

// has reports whether dir is one of the folders, under any name.
func (s *site) has(dir string) bool {
	info, err := os.Stat(dir)
	return slices.ContainsFunc(s.dirs, func(own string) bool {
		ownInfo, ownErr := os.Stat(own)
		return own == dir || err == nil && ownErr == nil && os.SameFile(info, ownInfo)
	})
}

func (s *site) String() string { return strings.Join(s.dirs, ", ") }

// unfinished reports whether the newest layout, with all its drives at hand, lacks shards.
func (s *site) unfinished() bool {
	if len(s.layouts) == 0 || len(s.layouts[0].AbsentDrives()) > 0 {
		return false
	}
	return slices.ContainsFunc(s.layouts[0].Shards, func(f layout.File) bool { return s.sealed(f.Name) == "" })
}

// sealed returns the hash of a shard that is whole in some layout, or "".
func (s *site) sealed(name string) string {
	for _, l := range s.layouts {
		if shard := l.Shard(name); shard != nil && shard.Sealed() != "" {
			return shard.Sealed()
		}
	}
	return ""
}

// smallFiles returns what the newest layout records of them.
func (s *site) smallFiles() []layout.File {
	if len(s.layouts) == 0 {
		return nil
	}
	return s.layouts[0].Files
}

// readFile returns a copy that matches the layout's record. Without a record, all copies must agree.
func (s *site) readFile(name string) (content []byte, failure error) {
	if !safetensors.IsFileName(name) {
		return nil, fmt.Errorf("%q is not the name of a file: %w", name, fs.ErrNotExist)
	}
	recorded := slices.IndexFunc(s.smallFiles(), func(f layout.File) bool { return f.Name == name })
	first := ""
	for _, dir := range s.dirs {
		path := filepath.Join(dir, name)
		data, err := readSmall(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			failure = err
		case recorded >= 0 && hashOf(data) == s.smallFiles()[recorded].SHA256:
			return data, nil
		case recorded >= 0:
			failure = fmt.Errorf("%s is damaged or was changed: %s", path, cureRepair)
		case first == "":
			first, content = path, data
		case !bytes.Equal(content, data):
			return nil, differError(first, path)
		}
	}
	switch {
	case first != "":
		return content, nil
	case failure != nil:
		return nil, failure
	}
	return nil, fmt.Errorf("no %s in %s: %w", name, s, fs.ErrNotExist)
}

func readSmall(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxSmallBytes) {
		return nil, fmt.Errorf("%s is not a file of at most %s", path, sizeText(maxSmallBytes))
	}
	return os.ReadFile(path)
}

func unreadableError(dir string, err error) error {
	return fmt.Errorf("the model's folder %s cannot be read (%w): check the path, and that its drive is plugged in",
		dir, errors.Unwrap(err))
}

func differError(a, b string) error {
	return fmt.Errorf("%s and %s differ: give folders of one model, or %s", a, b, cureRepair)
}
