// Package toy embeds a toy model: K3's architecture and file layout at a millionth of its size, with a tokenizer of
// its own. It thinks briefly, answers a few dozen simple questions, and says that it is a toy to anything else.
//
// The folder recipe holds the code that trained it; see docs/toy.md.
package toy

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed checkpoint
var embedded embed.FS

// Extract writes the checkpoint's files into dir, which it creates if need be.
func Extract(dir string) error {
	err := fs.WalkDir(embedded, "checkpoint", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(dir, 0o755)
		}
		data, err := embedded.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, entry.Name()), data, 0o644)
	})
	if err != nil {
		return fmt.Errorf("writing the toy model: %w", err)
	}
	return nil
}
