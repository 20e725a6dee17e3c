package download

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightmail/expertstore"
	"nightmail/internal/download/hubtest"
)

const firstShard, secondShard = "model-00001-of-000002.safetensors", "model-00002-of-000002.safetensors"

// testFiles has a shard of several ranges.
func testFiles() map[string][]byte {
	files := map[string][]byte{"config.json": []byte(`{"a": 1}`), "LICENSE": {}, firstShard: make([]byte, 9<<20+5), secondShard: make([]byte, 70_001)}
	random := rand.NewChaCha8([32]byte{})
	_, _ = random.Read(files[firstShard])
	_, _ = random.Read(files[secondShard])
	return files
}

func pull(t *testing.T, hub *hubtest.Hub, token string) (dir string, err error) {
	client, err := New(Options{Endpoint: hub.URL + "/", Token: token})
	if err != nil {
		t.Fatal(err)
	}
	dir = t.TempDir()
	return dir, expertstore.Pull(t.Context(), client, []string{dir}, expertstore.PlaceOptions{})
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no secret", err, word)
		}
	}
}

func TestPullEndsByteExactFromAFaultyHub(t *testing.T) {
	files, random := testFiles(), rand.New(rand.NewPCG(1, 2))
	throttle := hubtest.Fault{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"0"}}}
	atFirst := func(n int, fault hubtest.Fault) func(string, int) hubtest.Fault {
		return func(_ string, count int) hubtest.Fault {
			if count < n {
				return fault
			}
			return hubtest.Fault{}
		}
	}
	for name, fault := range map[string]func(string, int) hubtest.Fault{
		"always cuts":    atFirst(1e9, hubtest.Fault{CutAfter: 300_001}),
		"ignores ranges": atFirst(1e9, hubtest.Fault{IgnoreRange: true}),
		"does both":      atFirst(4, hubtest.Fault{IgnoreRange: true, CutAfter: 50_000}),
		"throttles":      atFirst(1, throttle),
		"corrupts":       atFirst(2, hubtest.Fault{Corrupt: true}),
		"expires links":  atFirst(1, hubtest.Fault{Expire: true}),
		"does everything": func(_ string, count int) hubtest.Fault {
			faults := []hubtest.Fault{{CutAfter: 1 + random.IntN(1e6)}, {IgnoreRange: true}, {Expire: true}, throttle, {Status: http.StatusBadGateway}}
			if count%2 == 1 {
				return hubtest.Fault{CutAfter: 2 << 20}
			}
			fault := faults[random.IntN(len(faults))]
			fault.Corrupt = count == 0
			return fault
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, err := pull(t, hubtest.New(t, hubtest.Options{Files: files, Token: "hf_secret", Fault: fault}), "hf_secret\n")
			if err != nil || !maps.EqualFunc(hubtest.ReadDir(t, dir), files, bytes.Equal) {
				t.Errorf("the files differ: %v", err)
			}
		})
	}
}

func TestPullNamesAFileThatIsAlwaysCorrupt(t *testing.T) {
	for _, bad := range []string{secondShard, "config.json"} {
		dir, err := pull(t, hubtest.New(t, hubtest.Options{Files: testFiles(), Fault: func(name string, _ int) hubtest.Fault {
			return hubtest.Fault{Corrupt: name == bad}
		}}), "")
		if wantError(t, err, bad, "wrong hash"); hubtest.ReadDir(t, dir)[bad] != nil {
			t.Errorf("%s was kept", bad)
		}
	}
}

func TestHuggingFacesCacheSavesTheDownloadUnlessItIsDamaged(t *testing.T) {
	files, home := testFiles(), t.TempDir()
	blobs := filepath.Join(home, "hub", "models--moonshotai--Kimi-K3", "blobs")
	blob := func(name string) string { return filepath.Join(blobs, fmt.Sprintf("%x", sha256.Sum256(files[name]))) }
	if err := errors.Join(os.MkdirAll(blobs, 0o755), os.WriteFile(blob(firstShard), files[firstShard], 0o644),
		os.WriteFile(blob(secondShard), make([]byte, len(files[secondShard])), 0o644)); err != nil {
		t.Fatal(err)
	}
	hub := hubtest.New(t, hubtest.Options{Files: files, Fault: func(name string, _ int) hubtest.Fault {
		return hubtest.Fault{Corrupt: name == firstShard}
	}})
	client, _ := New(Options{Endpoint: hub.URL, Cache: CacheDir(func(name string) string { return map[string]string{"HF_HOME": home}[name] })})
	dir := t.TempDir()
	err := expertstore.Pull(t.Context(), client, []string{dir}, expertstore.PlaceOptions{})
	if err != nil || !maps.EqualFunc(hubtest.ReadDir(t, dir), files, bytes.Equal) {
		t.Errorf("the files differ: %v", err)
	}
}

func TestAGatedModelAsksForAToken(t *testing.T) {
	_, err := pull(t, hubtest.New(t, hubtest.Options{Token: "hf_other"}), "hf_secret")
	wantError(t, err, "HF_TOKEN", "terms")
}

func TestASignedLinkServesManyRanges(t *testing.T) {
	files := testFiles()
	hub := hubtest.New(t, hubtest.Options{Files: files})
	client, _ := New(Options{Endpoint: hub.URL})
	var got bytes.Buffer
	for offset := range int64(20) {
		if err := client.Fetch(t.Context(), expertstore.File{Name: secondShard, Size: 70_001}, offset*100, 100, &got); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(got.Bytes(), files[secondShard][:2000]) || hub.Resolves() != 1 {
		t.Errorf("%d bytes in %d resolves", got.Len(), hub.Resolves())
	}
}
