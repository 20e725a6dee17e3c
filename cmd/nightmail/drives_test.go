package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightmail/expertstore"
	"nightmail/internal/download/hubtest"
	"nightmail/internal/testenv"
)

func ssds(t *testing.T, n int) (dirs []string) {
	for range n {
		dirs = append(dirs, filepath.Join(t.TempDir(), "k3"))
	}
	return dirs
}

func modelCommand(t *testing.T, status int, args ...string) result {
	t.Helper()
	got := nightmail(t, "", append([]string{"model"}, args...)...)
	if got.status != status {
		t.Fatalf("%v: %+v", args, got)
	}
	return got
}

// bitsFrom returns ask's tokens and logits as it prints them, which is exactly.
func bitsFrom(t *testing.T, dirs []string, flags ...string) string {
	t.Helper()
	args := append([]string{"ask", "--ids", "5,9,200,31", "--max-tokens", "3", "--temperature", "0", "--json", "--logits", "--backend", "cpu"}, flags...)
	for _, dir := range dirs {
		args = append(args, "--model", dir)
	}
	got := nightmail(t, "", args...)
	var line struct{ IDs, Logits json.RawMessage }
	if err := json.Unmarshal([]byte(got.out), &line); err != nil || len(line.Logits) < 1000 {
		t.Fatalf("%v: %v", got.err, err)
	}
	return string(line.IDs) + string(line.Logits)
}

func TestEveryLayoutGivesTheSameBits(t *testing.T) {
	tiny, dirs := testenv.Repo(t, "testdata/tiny"), ssds(t, 3)
	want := bitsFrom(t, []string{tiny})
	wantBits := func(dirs ...string) {
		t.Helper()
		if bitsFrom(t, dirs) != want {
			t.Errorf("other bits from %v", dirs)
		}
	}

	if plan := modelCommand(t, 0, "place", tiny, dirs[0], dirs[1]); !strings.HasPrefix(plan.out, "Plan") {
		t.Errorf("got %+v", plan)
	}
	wantBits(dirs[1], dirs[0])
	if got := nightmail(t, "", "ask", "--ids", "1", "--model", dirs[0]); got.status != 1 || !strings.Contains(got.err, dirs[1]) {
		t.Errorf("got %+v", got)
	}

	modelCommand(t, 0, "place", dirs[0], dirs[0], dirs[1], dirs[2], "--copies", "2")
	wantBits(dirs[2], dirs[0], dirs[1])
	wantBits(dirs[2], dirs[1])
	if got := modelCommand(t, 1, "verify", dirs[2], dirs[1]); !strings.Contains(got.out, dirs[0]) {
		t.Errorf("got %+v", got)
	}
}

func TestPullVerifyAndFetchAgainstAMockHub(t *testing.T) {
	tiny := testenv.Repo(t, "testdata/tiny")
	files, want := hubtest.ReadDir(t, tiny), bitsFrom(t, []string{tiny})
	delete(files, "golden.safetensors")
	t.Setenv("HF_TOKEN", "hf_test")
	t.Setenv("HF_ENDPOINT", hubtest.New(t, hubtest.Options{Files: files, Token: "hf_test", Fault: func(string, int) hubtest.Fault {
		return hubtest.Fault{CutAfter: 400_000}
	}}).URL)

	dirs := ssds(t, 4)
	modelCommand(t, 0, "pull", dirs[0], "--dry-run")
	if _, err := os.Stat(dirs[0]); err == nil {
		t.Error("a dry run made the folder")
	}
	modelCommand(t, 0, "pull", dirs[0])
	const shard = "model-00004-of-000012.safetensors"
	if err := os.WriteFile(filepath.Join(dirs[0], shard), bytes.Replace(files[shard], files[shard][1e6:][:8], make([]byte, 8), 1), 0o644); err != nil {
		t.Fatal(err)
	}
	if got := modelCommand(t, 1, "verify", dirs[0]); !strings.Contains(got.out, shard) || !strings.Contains(got.err, "--repair") {
		t.Errorf("got %+v", got)
	}
	if modelCommand(t, 0, "verify", "--repair", dirs[0]); !maps.EqualFunc(hubtest.ReadDir(t, dirs[0]), files, bytes.Equal) {
		t.Error("the files differ")
	}

	modelCommand(t, 0, "pull", dirs[1], dirs[2])
	if bitsFrom(t, dirs[1:3]) != want || bitsFrom(t, dirs[3:], "--fetch-missing", "--disk-limit", "6MiB") != want {
		t.Error("other bits")
	}
}

func TestStatusNotesGiveEachDriveAndTheWaitForTheNetwork(t *testing.T) {
	got := driveNotes(expertstore.Stats{
		Drives:   []expertstore.DriveStats{{Dir: "/a", BytesRead: 3 << 30, BytesPerSecond: 6.5e9}, {Dir: "/b", Errors: 2, LastError: "gone"}},
		Download: expertstore.DownloadStats{MissingBytes: 1 << 40, BytesPerSecond: 12.5e6, BytesPerToken: 20e9},
	})
	want := []string{
		"drive /a: 6.5 GB/s, 3GiB read, 0 errors",
		"drive /b: 0 MB/s, 0B read, 2 errors, the last: gone",
		"download: 1TiB of the model is not on disk; at 12.5 MB/s the forecast is 26m40s more a token",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
