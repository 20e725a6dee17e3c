package expertstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nightmail/expertstore/internal/disk"
)

const (
	testLayers  = 2
	testExperts = 12
)

// model is a small checkpoint with the release's arrangement, and what it should read as.
type model struct {
	files   map[string][]byte
	tensors map[string][]byte
}

func shardFile(n int) string { return fmt.Sprintf("model-%05d-of-%06d.safetensors", n, testLayers+2) }

func expertNames(layer, expert int) []string {
	prefix := fmt.Sprintf("layers.%d.experts.%d.", layer, expert)
	return []string{prefix + "packed", prefix + "scale"}
}

// newModel has a shard for each layer and two for the image path. Other seeds give the same shapes.
func newModel(seed byte) *model {
	m := &model{files: map[string][]byte{}, tensors: map[string][]byte{}}
	random, homes := rand.NewChaCha8([32]byte{seed}), map[string]string{}
	addShard := func(n int, sizes map[string]int) {
		header, data := map[string]any{"__metadata__": map[string]string{"format": "pt"}}, []byte{}
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			m.tensors[name], homes[name] = make([]byte, sizes[name]), shardFile(n)
			_, _ = random.Read(m.tensors[name])
			header[name] = map[string]any{"dtype": "U8", "shape": []int{sizes[name]}, "data_offsets": []int{len(data), len(data) + sizes[name]}}
			data = append(data, m.tensors[name]...)
		}
		text, _ := json.Marshal(header)
		m.files[shardFile(n)] = slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data)
	}
	for layer := range testLayers {
		sizes := map[string]int{fmt.Sprintf("layers.%d.attention", layer): 70_001}
		for expert := range testExperts {
			names := expertNames(layer, expert)
			sizes[names[0]], sizes[names[1]] = 40_000, 2_504
		}
		addShard(layer+1, sizes)
	}
	addShard(testLayers+1, map[string]int{"mm_projector.weight": 10, "mm_projector.empty": 0})
	addShard(testLayers+2, map[string]int{"vision_tower.weight": 20_000})
	m.files[indexName], _ = json.Marshal(map[string]any{"weight_map": homes})
	m.files[configName] = []byte(`{"text_config": {"num_experts": 12, "num_experts_per_token": 3}}`)
	return m
}

func (m *model) write(t testing.TB) string {
	dir := t.TempDir()
	for name, data := range m.files {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	return dir
}

func (m *model) shardBytes() (total int64) {
	for name, data := range m.files {
		if shardName.MatchString(name) {
			total += int64(len(data))
		}
	}
	return total
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func mustOpen(t testing.TB, opts Options, dirs ...string) *Store {
	t.Helper()
	s, err := Open(dirs, opts)
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func newSource(t testing.TB, s *Store, slotBytes, slots, streamSlots int) *Source {
	memory, err := disk.Alloc(slots * slotBytes)
	check(t, err)
	source := s.NewSource(memory, slotBytes, streamSlots)
	t.Cleanup(func() {
		source.Close()
		disk.Free(memory)
	})
	return source
}

func blockOf(t testing.TB, s *Store, names ...string) *Block {
	t.Helper()
	var extents []Extent
	for _, name := range names {
		tensor, ok := s.Tensor(name)
		if !ok {
			t.Fatalf("no tensor %s", name)
		}
		extents = append(extents, Extent{tensor, 0, tensor.Size})
	}
	return s.Block(extents...)
}

func expertBlocks(t testing.TB, s *Store) (blocks []*Block) {
	for i := range testLayers * testExperts {
		blocks = append(blocks, blockOf(t, s, expertNames(i/testExperts, i%testExperts)...))
	}
	return blocks
}

// readAll reads every tensor. Wrong bytes fail the test; errors are returned.
func (m *model) readAll(t testing.TB, s *Store) error {
	t.Helper()
	var errs []error
	for name, want := range m.tensors {
		tensor, ok := s.Tensor(name)
		if !ok {
			t.Fatalf("no tensor %s", name)
		}
		got := make([]byte, tensor.Size)
		if err := s.ReadAt(t.Context(), tensor, got, 0); err != nil {
			errs = append(errs, err)
		} else if !bytes.Equal(got, want) {
			t.Errorf("%s has the wrong bytes", name)
		}
	}
	return errors.Join(errs...)
}

// useExpert leases an expert as the engine would, and checks its bytes.
func (m *model) useExpert(t testing.TB, source *Source, blocks []*Block, i int) {
	t.Helper()
	lease := source.Prefetch(blocks[i], Expert)
	defer lease.Release()
	check(t, lease.Wait(t.Context()))
	for extent, name := range expertNames(i/testExperts, i%testExperts) {
		if !bytes.Equal(lease.Bytes(extent), m.tensors[name]) {
			t.Errorf("%s has the wrong bytes", name)
		}
	}
}

// wantIn checks that the folders hold the model and nothing wrong.
func (m *model) wantIn(t testing.TB, dirs ...string) {
	t.Helper()
	s := mustOpen(t, Options{}, dirs...)
	defer s.Close()
	check(t, m.readAll(t, s))
	report, err := Verify(t.Context(), dirs, VerifyOptions{})
	check(t, err)
	if len(report.Problems) > 0 || report.Bytes != m.shardBytes() {
		t.Errorf("verify: %+v", report)
	}
}

func (m *model) wantPlain(t testing.TB, dir string) {
	t.Helper()
	got := snapshot(t, dir)
	delete(got, ledgerName)
	if !maps.EqualFunc(got, m.files, bytes.Equal) {
		t.Errorf("the files differ; there are %v", slices.Sorted(maps.Keys(got)))
	}
}

// snapshot returns every file under dir.
func snapshot(t testing.TB, dir string) map[string][]byte {
	files := map[string][]byte{}
	check(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path[len(dir)+1:]], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

func folders(t testing.TB, n int) (dirs []string) {
	root := t.TempDir()
	for i := range n {
		dirs = append(dirs, filepath.Join(root, fmt.Sprint("ssd", i+1)))
	}
	return dirs
}

// onDrives pretends that each folder is a drive of its own. Those not listed read 1 GB/s and have 1 GB free.
func onDrives(copies int, speed map[string]float64, free map[string]int64) PlaceOptions {
	devices := map[string]int64{}
	return PlaceOptions{
		Copies: copies,
		measure: func(_ context.Context, dir string, _ int64) (float64, error) {
			return max(speed[dir], 1e9), nil
		},
		space: func(dir string) (disk.Space, error) {
			if devices[dir] == 0 {
				devices[dir] = int64(len(devices) + 1)
			}
			if bytes, limited := free[dir]; limited {
				return disk.Space{Free: bytes, Device: devices[dir]}, nil
			}
			return disk.Space{Free: 1e9, Device: devices[dir]}, nil
		},
	}
}

func (m *model) place(t testing.TB, drives, copies int) []string {
	t.Helper()
	dirs := folders(t, drives)
	check(t, Place(t.Context(), []string{m.write(t)}, dirs, onDrives(copies, nil, nil)))
	return dirs
}

// layoutFile finds a file in a drive's layout.
func layoutFile(t testing.TB, dir, name string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "layout-*", name))
	if len(paths) != 1 {
		t.Fatalf("found %v for %s", paths, name)
	}
	return paths[0]
}

// flip changes one bit, at a fraction of a file's length.
func flip(t testing.TB, path string, fraction float64) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	data[int(float64(len(data)-1)*fraction)] ^= 1
	check(t, os.WriteFile(path, data, 0o644))
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// server is a Remote that serves a model from memory.
type server struct {
	*model
	mu     sync.Mutex
	served int64 // of shards
	// tamper may change or cut a range, and fail it. It runs under the lock.
	tamper func(name string, offset int64, data []byte) ([]byte, error)
}

func (s *server) Files(context.Context) (files []File, err error) {
	for name, data := range s.files {
		files = append(files, File{Name: name, Size: int64(len(data)), SHA256: hashOf(data)})
	}
	return files, nil
}

func (s *server) Fetch(ctx context.Context, file File, offset, length int64, w io.Writer) (err error) {
	s.mu.Lock()
	data := slices.Clone(s.files[file.Name][offset:][:length])
	if s.tamper != nil {
		data, err = s.tamper(file.Name, offset, data)
	}
	if shardName.MatchString(file.Name) {
		s.served += int64(len(data))
	}
	s.mu.Unlock()
	_, writeErr := w.Write(data)
	return errors.Join(err, writeErr, ctx.Err())
}

// takeServed returns the bytes served since the last call.
func (s *server) takeServed() (bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes, s.served = s.served, 0
	return bytes
}
