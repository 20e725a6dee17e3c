package expertstore

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"nightmail/expertstore/internal/safetensors"
)

// maxShards bounds what an index or a file's name can make Open look for.
const maxShards = 10_000

// listed is a shard that the checkpoint should have.
type listed struct {
	name string
	// optional shards hold only the image path, which text can do without.
	optional bool
	// tensors is what the index puts in the shard, if there is an index.
	tensors *nameSet
}

// nameSet compares sets of names without keeping them.
type nameSet struct {
	count int
	sum   uint64
}

func (n *nameSet) add(seed maphash.Seed, name []byte) {
	n.count++
	n.sum += maphash.Bytes(seed, name)
}

// list returns the checkpoint's shards by name: those of its layout, or its index, or that the files' names imply.
func (s *site) list(seed maphash.Seed) ([]listed, error) {
	if len(s.layouts) > 0 {
		var list []listed
		for _, shard := range s.layouts[0].Shards {
			list = append(list, listed{name: shard.Name})
		}
		return list, nil
	}
	var failure error
	for _, dir := range s.dirs {
		shards, err := listIndex(filepath.Join(dir, indexName), seed)
		if err == nil {
			return shards, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failure = err
		}
	}
	if failure != nil {
		return nil, failure
	}
	return impliedShards(s.shardFiles()), nil
}

func listIndex(path string, seed maphash.Seed) ([]listed, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	shards := map[string]*listed{}
	err = safetensors.ParseIndex(f, func(tensor []byte, name string) {
		shard := shards[name]
		if shard == nil {
			shard = &listed{name: name, optional: true, tensors: &nameSet{}}
			if len(shards) <= maxShards {
				shards[name] = shard
			}
		}
		shard.tensors.add(seed, tensor)
		shard.optional = shard.optional && isImagePath(tensor)
	})
	if err == nil && len(shards) > maxShards {
		err = fmt.Errorf("it lists more than %d shards", maxShards)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): %s", path, err, cureRepair)
	}
	var list []listed
	for _, name := range slices.Sorted(maps.Keys(shards)) {
		list = append(list, *shards[name])
	}
	return list, nil
}

func isImagePath(tensor []byte) bool {
	return bytes.HasPrefix(tensor, []byte("vision_tower.")) || bytes.HasPrefix(tensor, []byte("mm_projector."))
}

var shardName = regexp.MustCompile(`^model(?:-(\d+)(-of-(\d+)))?\.safetensors$`)

// shardFiles returns the names of the plain shards in the folders.
func (s *site) shardFiles() (names []string) {
	for _, dir := range s.dirs {
		files, _ := os.ReadDir(dir) // survey has reported it
		for _, file := range files {
			if shardName.MatchString(file.Name()) {
				names = append(names, file.Name())
			}
		}
	}
	return names
}

// impliedShards completes the series that names such as model-00002-of-000096.safetensors belong to.
func impliedShards(names []string) []listed {
	optional := map[string]bool{}
	series := map[string]bool{}
	for _, name := range names {
		match := shardName.FindStringSubmatch(name)
		if total, _ := strconv.Atoi(match[3]); total <= maxShards-len(optional) && !series[match[2]] {
			series[match[2]] = true
			for n := 1; n <= total; n++ {
				// The last two hold the image path.
				optional[fmt.Sprintf("model-%0*d%s.safetensors", len(match[1]), n, match[2])] = n > total-2
			}
		}
		optional[name] = false
	}
	var list []listed
	for _, name := range slices.Sorted(maps.Keys(optional)) {
		list = append(list, listed{name: name, optional: optional[name]})
	}
	return list
}
