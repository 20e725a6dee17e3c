package safetensors

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
)

func header(text string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
}

const goodHeader = ` {"__metadata__": {"a": [1, {"b": null}], "c": "\"}\\"},
	"b\u00e9": {"shape": [2, 3], "data_offsets": [4, 16], "dtype": "BF16", "new": true},
	"a": {"dtype":"F32","shape":[],"data_offsets":[0,4]}}  `

func TestParseHeader(t *testing.T) {
	var got []string
	start := int64(8 + len(goodHeader))
	size, err := ParseHeader(header(goodHeader), func(e Entry) {
		got = append(got, fmt.Sprintln(string(e.Name), e.DType, e.Shape, e.Offset-start, e.Size))
	})
	if want := "bé BF16 [2 3] 4 12\na F32 [] 0 4\n"; err != nil || size != start+16 || strings.Join(got, "") != want {
		t.Errorf("got %q, %d, %v", got, size, err)
	}
}

func badHeaders() map[string]string {
	tensor := func(dtype, shape, offsets string) string {
		return fmt.Sprintf(`{"t":{"dtype":%q,"shape":%s,"data_offsets":%s}}`, dtype, shape, offsets)
	}
	return map[string]string{
		"known type":     tensor("Q4", "[1]", "[0,1]"),
		"takes 3 bytes":  tensor("BF16", "[2]", "[0,3]"),
		"takes 0 bytes":  tensor("U8", "[4294967296,4294967296]", "[0,0]"),
		"valid offsets":  tensor("U8", "[1]", "[2,1]"),
		"a size belongs": tensor("U8", "[-1]", "[0,1]"),
		"too large":      tensor("U8", "[1]", "[0,99999999999999999999]"),
		"dimensions":     tensor("U8", "[1,1,1,1,1,1,1,1,1]", "[0,1]"),
		"overlap":        `{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},"b":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}}`,
		"nested":         `{"__metadata__":` + strings.Repeat("[", 100),
		"longer than":    `{"` + strings.Repeat(`\"`, maxString),
		"ends early":     `{"a`,
		"after the JSON": `{} {}`,
	}
}

func TestBadHeadersAreExplained(t *testing.T) {
	for want, text := range badHeaders() {
		if _, err := ParseHeader(header(text), func(Entry) {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever is accepted lies within the file, and is what encoding/json reads too.
func FuzzParseHeader(f *testing.F) {
	f.Add(goodHeader)
	for _, text := range badHeaders() {
		f.Add(text[:min(len(text), 200)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		var entries []Entry
		size, err := ParseHeader(header(text), func(e Entry) {
			e.Name = append([]byte{}, e.Name...)
			entries = append(entries, e)
		})
		if err != nil {
			return
		}
		var reference map[string]json.RawMessage
		valid := json.Unmarshal([]byte(text), &reference) == nil
		for _, e := range entries {
			if e.Offset < int64(8+len(text)) || e.Size < 0 || e.Offset+e.Size > size {
				t.Errorf("%+v lies outside %d bytes", e, size)
			}
			if name := string([]rune(string(e.Name))); valid && reference[name] == nil {
				t.Errorf("there is no %q", name)
			}
		}
	})
}

func FuzzParseIndex(f *testing.F) {
	for _, shard := range []string{"model.safetensors", "", "..", "/etc/passwd", `a\u0000`} {
		f.Add(`{"metadata": {"total_size": 1e3}, "weight_map": {"a": "` + shard + `", "b\n": "x"}}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := map[string]string{}
		err := ParseIndex(strings.NewReader(text), func(tensor []byte, shard string) {
			if got[string([]rune(string(tensor)))] = string([]rune(shard)); shard == "" || shard == ".." || strings.ContainsAny(shard, "/\x00") {
				t.Errorf("accepted the shard %q", shard)
			}
		})
		var reference map[string]json.RawMessage
		var want map[string]string
		if err == nil && strings.Count(text, "weight_map") == 1 && json.Unmarshal([]byte(text), &reference) == nil &&
			json.Unmarshal(reference["weight_map"], &want) == nil && !maps.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
