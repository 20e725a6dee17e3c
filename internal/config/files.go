package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"nightmail/internal/bytesize"
)

const maxFileBytes = bytesize.MiB

// Locate gives the full path of the config that was named, or else of its usual place.
func Locate(named string) (string, error) {
	if named != "" {
		return absolute(named, "")
	}
	return usualPath("XDG_CONFIG_HOME", "~/.config", "nightmail/config.toml")
}

func usualDataDir() (string, error) {
	return usualPath("XDG_DATA_HOME", "~/.local/share", "nightmail")
}

func usualPath(variable, fallback, name string) (string, error) {
	base := os.Getenv(variable)
	if !filepath.IsAbs(base) {
		base = fallback
	}
	return absolute(filepath.Join(base, name), "")
}

// absolute expands ~ and starts a relative path at dir, or at the working folder if dir is empty.
func absolute(path, dir string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := homeDir()
		if err != nil {
			return "", fmt.Errorf("cannot expand %s: set HOME, or write the full path", path)
		}
		path = filepath.Join(home, path[1:])
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return filepath.Abs(path)
}

// homeDir also works under service managers that leave HOME unset.
func homeDir() (string, error) {
	if home, err := os.UserHomeDir(); err == nil {
		return home, nil
	}
	current, err := user.Current()
	if err != nil {
		return "", err
	}
	return current.HomeDir, nil
}

func readSmallFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %v: is it the right file?", path, bytesize.Size(maxFileBytes))
	}
	return data, err
}

// decodeText undoes what editors do on saving: a byte order mark, UTF-16, Windows-1252 and other line ends.
func decodeText(data []byte) string {
	if charset := guessCharset(data); charset != nil {
		// These decoders replace what they cannot read, and never fail.
		data, _ = charset.NewDecoder().Bytes(data)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(string(data), "\ufeff"))
}

func guessCharset(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) > 1 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) > 1 && data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case !utf8.Valid(data):
		return charmap.Windows1252
	}
	return nil
}
