package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

func generated(t *testing.T) map[string]string {
	t.Helper()
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for name, want := range generated(t) {
		if got, err := os.ReadFile(filepath.Join("..", name)); err != nil || string(got) != want {
			t.Errorf("%s is missing or stale: run go generate ./internal/cpu/kernel", name)
		}
	}
}

func TestWordsMatchGNUAssembler(t *testing.T) {
	as, objcopy := testenv.Program(t, "aarch64-linux-gnu-as"), testenv.Program(t, "aarch64-linux-gnu-objcopy")
	text := generated(t)["neon_arm64.s"]
	words := regexp.MustCompile(`WORD \$0x(\w{8}) // (.+\n)`).FindAllStringSubmatch(text, -1)
	if len(words) == 0 || len(words) != strings.Count(text, "WORD") {
		t.Fatalf("only %d of %d words have their text", len(words), strings.Count(text, "WORD"))
	}
	var source strings.Builder
	for _, word := range words {
		source.WriteString(word[2])
	}
	object := filepath.Join(t.TempDir(), "neon.o")
	assemble := exec.Command(as, "-o", object)
	assemble.Stdin = strings.NewReader(source.String())
	for _, command := range []*exec.Cmd{assemble, exec.Command(objcopy, "-O", "binary", object)} {
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
	code, err := os.ReadFile(object)
	if err != nil || len(code) != 4*len(words) {
		t.Fatalf("got %d bytes for %d words: %v", len(code), len(words), err)
	}
	for i, word := range words {
		if want := fmt.Sprintf("%08x", binary.LittleEndian.Uint32(code[4*i:])); word[1] != want {
			t.Fatalf("%s is encoded as %s, want %s", strings.TrimSpace(word[2]), word[1], want)
		}
	}
}
