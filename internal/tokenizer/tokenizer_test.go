package tokenizer

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"nightmail/internal/testenv"
)

func readShared(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Shared(t, "k3/"+path))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func loadShared(t testing.TB, dir string) *Tokenizer {
	t.Helper()
	tok, err := Load(func(name string) ([]byte, error) { return readShared(t, dir+"/"+name), nil })
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func readCases[T any](t *testing.T, path string) []T {
	t.Helper()
	var cases []T
	if err := json.Unmarshal(readShared(t, path), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%s: %d cases, %v", path, len(cases), err)
	}
	return cases
}

func TestReferenceCases(t *testing.T) {
	for dir, path := range map[string]string{"release": "tokenizer_cases.json", "tiny": "tiny/tokenizer_cases.json"} {
		tok := loadShared(t, dir)
		for _, c := range readCases[struct {
			Text string
			IDs  []int32
		}](t, path) {
			if got := tok.Encode(c.Text); !slices.Equal(got, c.IDs) {
				t.Errorf("%s: Encode(%+q) = %v, want %v", dir, c.Text, got, c.IDs)
			}
			if got := tok.Decode(c.IDs); got != c.Text {
				t.Errorf("%s: Decode(%v) = %+q, want %+q", dir, c.IDs, got, c.Text)
			}
		}
	}
}

func TestLongTextCases(t *testing.T) {
	tok := loadShared(t, "release")
	for _, c := range readCases[struct {
		Name   string
		Repeat []struct {
			Text  string
			Times int
		}
		Count  int
		Digest string `json:"sha256_of_comma_joined_ids"`
	}](t, "long_tokenizer_cases.json") {
		var text strings.Builder
		for _, r := range c.Repeat {
			text.WriteString(strings.Repeat(r.Text, r.Times))
		}
		ids := tok.Encode(text.String())
		joined := strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
		if digest := fmt.Sprintf("%x", sha256.Sum256([]byte(joined))); digest != c.Digest {
			t.Errorf("%s: %d ids with digest %s, want %d with %s", c.Name, len(ids), digest, c.Count, c.Digest)
		}
	}
}

func TestSpecialIDs(t *testing.T) {
	tok := loadShared(t, "tiny")
	if id, ok := tok.Special("<|open|>"); id != 515 || !ok || tok.Size() != 768 {
		t.Errorf("<|open|> is %d, %v among %d ids", id, ok, tok.Size())
	}
	if got, want := tok.Decode([]int32{-1, 515, 600, 768}), "<|open|><|reserved_token_600|>"; got != want {
		t.Errorf("decoded %q, want %q", got, want)
	}
}

func TestLoadNamesTheFaultyFile(t *testing.T) {
	ranks, config := readShared(t, "tiny/"+ranksFile), readShared(t, "tiny/"+configFile)
	load := func(ranks, config []byte) (*Tokenizer, error) {
		return Load(fstest.MapFS{ranksFile: {Data: ranks}, configFile: {Data: config}}.ReadFile)
	}
	lastLine := bytes.LastIndexByte(bytes.TrimSpace(ranks), '\n')
	for name, damaged := range map[string][]byte{
		"empty":             nil,
		"cut within a line": ranks[:lastLine+4],
		"cut after a line":  ranks[:lastLine+1],
		"repeated":          slices.Concat(ranks, ranks),
		"an LFS pointer":    []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
	} {
		if _, err := load(damaged, config); err == nil || !strings.Contains(err.Error(), ranksFile) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Load(fstest.MapFS{ranksFile: {Data: ranks}}.ReadFile); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), configFile) {
		t.Errorf("without the config: %v", err)
	}

	asOnWindows := func(data []byte) []byte {
		return append([]byte(byteOrderMark), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))...)
	}
	tok, err := load(asOnWindows(ranks), asOnWindows(config))
	if err != nil || tok.Digest() != loadShared(t, "tiny").Digest() {
		t.Errorf("a BOM and CRLF changed the tokenizer: %v", err)
	}
}

// The rate of each kind of text should not fall with its length.
func BenchmarkEncode(b *testing.B) {
	tok := loadShared(b, "release")
	for name, unit := range map[string]string{"prose": "The ferry left at dawn, unwatched. ", "one word": "ab", "spaces": " ", "han": "天空"} {
		for _, size := range []int{20_000, 2_000_000} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					tok.Encode(text)
				}
			})
		}
	}
}
