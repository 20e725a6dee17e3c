package expertstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOpenNamesEveryBadShardWithItsCure(t *testing.T) {
	m := newModel(1)
	one, two := m.files[shardFile(1)], m.files[shardFile(2)]
	for name, c := range map[string]struct {
		files map[string][]byte // nil removes
		want  []string
	}{
		"missing":        {map[string][]byte{shardFile(1): nil, shardFile(2): nil}, []string{shardFile(1), shardFile(2), "model pull"}},
		"missing, short": {map[string][]byte{shardFile(1): nil, shardFile(2): two[:len(two)-1]}, []string{shardFile(1), shardFile(2) + " is short"}},
		"no index":       {map[string][]byte{shardFile(2): nil, indexName: nil}, []string{shardFile(2), "model pull"}},
		"empty":          {map[string][]byte{shardFile(1): {}}, []string{shardFile(1) + " is short", "model pull"}},
		"cut in header":  {map[string][]byte{shardFile(1): one[:100]}, []string{shardFile(1) + " is short"}},
		"long":           {map[string][]byte{shardFile(1): append(slices.Clone(one), 0)}, []string{shardFile(1), "--repair"}},
		"swapped":        {map[string][]byte{shardFile(1): two, shardFile(2): one}, []string{shardFile(1), shardFile(2), "another shard"}},
		"twice":          {map[string][]byte{shardFile(2): one, indexName: nil}, []string{shardFile(1), shardFile(2), "same name"}},
		"pointer":        {map[string][]byte{shardFile(1): []byte("version https://git-lfs.github.com/spec/v1\n")}, []string{"Git LFS"}},
		"web page":       {map[string][]byte{shardFile(1): []byte("<html>Sign in</html>")}, []string{shardFile(1), "--repair"}},
		"bad header":     {map[string][]byte{shardFile(1): slices.Concat(one[:8], []byte("]"), one[9:])}, []string{shardFile(1), "damaged header"}},
		"short images":   {map[string][]byte{shardFile(4): m.files[shardFile(4)][:5000]}, []string{shardFile(4) + " is short"}},
		"bad index":      {map[string][]byte{indexName: m.files[indexName][:500]}, []string{indexName, "--repair"}},
		"escaping index": {map[string][]byte{indexName: []byte(`{"weight_map":{"a":"../x"}}`)}, []string{indexName, "../x"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := m.write(t)
			for name, data := range c.files {
				if check(t, os.Remove(filepath.Join(dir, name))); data != nil {
					check(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
				}
			}
			_, err := Open([]string{dir}, Options{})
			wantError(t, err, c.want...)
		})
	}
	_, err := Open([]string{t.TempDir()}, Options{})
	wantError(t, err, "no model", "model pull")
	_, err = Open([]string{"/no/such/drive"}, Options{})
	wantError(t, err, "/no/such/drive", "plugged in")
}

func TestOpenTakesFoldersAsPeopleHaveThem(t *testing.T) {
	m := newModel(1)
	want := mustOpen(t, Options{}, m.write(t)).Fingerprint()
	for name, arrange := range map[string]func(dir string) []string{
		"no index, a stray file": func(dir string) []string {
			check(t, os.Rename(filepath.Join(dir, indexName), filepath.Join(dir, "golden.safetensors")))
			return []string{dir}
		},
		"index with a BOM": func(dir string) []string {
			check(t, os.WriteFile(filepath.Join(dir, indexName), slices.Concat([]byte("\ufeff"), m.files[indexName], []byte("\r\n")), 0o644))
			return []string{dir}
		},
		"shards shared out by hand": func(dir string) []string {
			other := t.TempDir()
			check(t, os.Rename(filepath.Join(dir, shardFile(2)), filepath.Join(other, shardFile(2))))
			return []string{other, dir, dir + "/"}
		},
		"two copies, one short, and a drive unplugged": func(dir string) []string {
			check(t, os.Truncate(filepath.Join(dir, shardFile(1)), 9000))
			return []string{"/no/such/drive", dir, m.write(t)}
		},
		"Hugging Face's cache": func(string) []string { return []string{m.writeCache(t)} },
	} {
		s := mustOpen(t, Options{}, arrange(m.write(t))...)
		if check(t, m.readAll(t, s)); s.Fingerprint() != want {
			t.Errorf("%s: the fingerprint changed", name)
		}
	}
}

// writeCache returns a repository as Hugging Face's client keeps it.
func (m *model) writeCache(t *testing.T) string {
	repo := t.TempDir()
	snapshot := filepath.Join(repo, "snapshots", "c5d1dd4c")
	check(t, errors.Join(os.MkdirAll(snapshot, 0o755), os.Mkdir(filepath.Join(repo, "blobs"), 0o755)))
	for name, data := range m.files {
		check(t, os.WriteFile(filepath.Join(repo, "blobs", hashOf(data)), data, 0o644))
		check(t, os.Symlink("../../blobs/"+hashOf(data), filepath.Join(snapshot, name)))
	}
	return repo
}

func TestTextShardsAreEnough(t *testing.T) {
	dir := newModel(1).write(t)
	for _, name := range []string{shardFile(3), shardFile(4), indexName} {
		check(t, os.Remove(filepath.Join(dir, name)))
		if _, ok := mustOpen(t, Options{}, dir).Tensor("layers.1.attention"); !ok {
			t.Errorf("no tensor without %s", name)
		}
	}
}

func TestOtherWeightsOfTheSameShapeAreAnotherModel(t *testing.T) {
	a, b := newModel(1).write(t), newModel(2).write(t)
	if mustOpen(t, Options{}, a).Fingerprint() == mustOpen(t, Options{}, b).Fingerprint() {
		t.Error("the fingerprints are equal")
	}
	_, err := Open([]string{a, b}, Options{})
	wantError(t, err, a, b, "differ")
	_, err = Open([]string{newModel(1).place(t, 1, 1)[0], newModel(2).place(t, 1, 1)[0]}, Options{})
	wantError(t, err, "different models")
}

func TestReadFileNeedsNoShards(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "tiktoken.model"), []byte("ranks"), 0o644))
	if data, err := ReadFile([]string{t.TempDir(), dir}, "tiktoken.model"); err != nil || string(data) != "ranks" {
		t.Errorf("got %q, %v", data, err)
	}
	for _, name := range []string{configName, "../" + filepath.Base(dir) + "/tiktoken.model"} {
		if _, err := ReadFile([]string{dir}, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMeasureDriveLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	rate, err := measureDrive(t.Context(), dir, 1<<20)
	if check(t, err); !(rate > 0) || len(snapshot(t, dir)) > 0 {
		t.Errorf("rate %v, %d files", rate, len(snapshot(t, dir)))
	}
	_, err = MeasureDrive(t.Context(), "/no/such/drive")
	wantError(t, err, "/no/such/drive")
}
