// Package tokenizer turns text into K3's token ids and back, exactly as the released tokenizer does.
package tokenizer

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	ranksFile  = "tiktoken.model"
	configFile = "tokenizer_config.json"

	// specialIDs is how many ids follow the ranks, named or not.
	specialIDs = 256

	byteOrderMark = "\uFEFF"
)

// Tokenizer is a byte-pair vocabulary followed by special ids. It is safe for concurrent use.
type Tokenizer struct {
	// tokens holds the bytes of each rank, then the name of each special id.
	tokens []string
	ranks  map[string]int32
	digest string
}

// Load reads tiktoken.model and tokenizer_config.json. It wraps readFile's errors.
func Load(readFile func(name string) ([]byte, error)) (*Tokenizer, error) {
	t := &Tokenizer{}
	for _, file := range []struct {
		name  string
		parse func([]byte) error
	}{{ranksFile, t.parseRanks}, {configFile, t.parseSpecials}} {
		data, err := readFile(file.name)
		if err != nil {
			return nil, fmt.Errorf("the tokenizer needs %s: %w", file.name, err)
		}
		if err := file.parse(bytes.TrimPrefix(data, []byte(byteOrderMark))); err != nil {
			return nil, fmt.Errorf("%s is damaged or incomplete (download it again): %w", file.name, err)
		}
	}
	hash := sha256.New()
	for _, token := range t.tokens {
		fmt.Fprintf(hash, "%d:%s", len(token), token)
	}
	t.digest = hex.EncodeToString(hash.Sum(nil))
	return t, nil
}

func (t *Tokenizer) parseRanks(data []byte) error {
	fields := strings.Fields(string(data))
	if len(fields)%2 != 0 {
		return errors.New("not every line is a token and its rank")
	}
	count := len(fields) / 2
	t.tokens = make([]string, count, count+specialIDs)
	t.ranks = make(map[string]int32, count)
	for i := range count {
		token, err := base64.StdEncoding.DecodeString(fields[2*i])
		if err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
		rank, err := strconv.Atoi(fields[2*i+1])
		if err != nil || rank < 0 || rank >= count || t.tokens[rank] != "" {
			return fmt.Errorf("entry %d: the rank %.20q is repeated or out of range", i+1, fields[2*i+1])
		}
		t.tokens[rank] = string(token)
		t.ranks[t.tokens[rank]] = int32(rank)
	}
	if len(t.ranks) != count {
		return errors.New("a token is listed twice")
	}
	for b := range 256 {
		if _, ok := t.ranks[string([]byte{byte(b)})]; !ok {
			return fmt.Errorf("the byte %#02x has no token", b)
		}
	}
	return nil
}

func (t *Tokenizer) parseSpecials(data []byte) error {
	var config struct {
		Added map[int]struct{ Content string } `json:"added_tokens_decoder"`
	}
	if err := json.Unmarshal(data, &config); err != nil {
		return err
	}
	first := len(t.tokens)
	for id := first; id < first+specialIDs; id++ {
		name := config.Added[id].Content
		if name == "" {
			name = fmt.Sprintf("<|reserved_token_%d|>", id)
		}
		t.tokens = append(t.tokens, name)
		delete(config.Added, id)
	}
	if len(config.Added) > 0 {
		return fmt.Errorf("its special ids do not follow the %d ranks of %s, which may be the file at fault", first, ranksFile)
	}
	return nil
}

// Size is the number of ids, special ones included.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// Digest identifies the vocabulary, however its files were saved.
func (t *Tokenizer) Digest() string { return t.digest }

// Special looks up a special id by its name, such as "<|open|>".
func (t *Tokenizer) Special(name string) (id int32, ok bool) {
	for id := len(t.ranks); id < len(t.tokens); id++ {
		if t.tokens[id] == name {
			return int32(id), true
		}
	}
	return 0, false
}

// Bytes returns the text of an ordinary id, which may begin or end inside a character.
// It is empty for special and unknown ids.
func (t *Tokenizer) Bytes(id int32) string {
	if id < 0 || int(id) >= len(t.ranks) {
		return ""
	}
	return t.tokens[id]
}

// Encode treats all of text as plain text: it never yields a special id.
func (t *Tokenizer) Encode(text string) []int32 {
	ids := make([]int32, 0, len(text)/4)
	m := merger{ranks: t.ranks}
	for part := range longTextParts(text) {
		for part != "" {
			n := pieceLength(part)
			ids = m.appendPiece(ids, part[:n])
			part = part[n:]
		}
	}
	return ids
}

// Decode gives special ids their names, skips unknown ids, and replaces invalid UTF-8 with U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		if id >= 0 && int(id) < len(t.tokens) {
			text.WriteString(t.tokens[id])
		}
	}
	return strings.ToValidUTF8(text.String(), "\uFFFD")
}
