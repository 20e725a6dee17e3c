package disk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func testFile(t *testing.T) (file *File, path string, content, memory []byte) {
	path, content = filepath.Join(t.TempDir(), "weights"), make([]byte, 3*Align+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	memory, err := Alloc(5 * Align)
	if err := errors.Join(err, WriteFile(path, content, 0o644)); err != nil {
		t.Fatal(err)
	}
	file = &File{Locate: At(path)}
	t.Cleanup(func() {
		file.Close()
		Free(memory)
	})
	return file, path, content, memory
}

func TestReadScattersUpToTheEndOfTheFile(t *testing.T) {
	file, _, content, memory := testFile(t)
	late, early := memory[3*Align:4*Align], memory[:2*Align]
	if err := file.Read(&Vector{Buffers: [][]byte{late, early}}, Align, 2*Align+5); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(late, content[Align:2*Align]) || !bytes.Equal(early[:Align+5], content[2*Align:]) {
		t.Error("wrong bytes")
	}
	if err := file.Read(&Vector{Buffers: [][]byte{early}}, 2*Align, Align+6); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("past the end: %v", err)
	}
}

// An odd offset gets the same refusal as a file system without direct reads gives.
func TestARefusedDirectReadGoesThroughTheCache(t *testing.T) {
	file, _, content, memory := testFile(t)
	if err := file.Read(&Vector{Buffers: [][]byte{memory[:Align]}}, 1, Align); err != nil || !bytes.Equal(memory[:Align], content[1:][:Align]) {
		t.Errorf("wrong bytes: %v", err)
	}
}

func TestAFailedReplaceKeepsTheOldFile(t *testing.T) {
	_, path, content, _ := testFile(t)
	err := Replace(path, 0o644, func(w io.Writer) error {
		_, _ = w.Write([]byte("half"))
		return io.ErrShortWrite
	})
	kept, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); err == nil || !bytes.Equal(kept, content) || len(files) != 1 {
		t.Errorf("got %v and %v", err, files)
	}
}
