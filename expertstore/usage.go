package expertstore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"nightmail/expertstore/internal/disk"
)

const (
	usageMagic   = "nightmail expert uses\n"
	usageVersion = 1
	usageRecord  = 12
	// Once the counts add up to this, about 5,700 tokens of the release, they are halved so that habits can change.
	maxUses = 1 << 23
)

// usage remembers how often each expert was used, across Sources and restarts. It is only a hint, so a damaged file
// is ignored.
type usage struct {
	logger *slog.Logger
	path   string // "" unless it is to be saved
	saving sync.Mutex

	mu     sync.Mutex
	counts map[uint64]uint32
}

// usageKey has the shard's index above the offset of the block.
func usageKey(b *Block) uint64 {
	shard, offset := b.origin()
	if shard == nil {
		return 0
	}
	return uint64(shard.index)<<48 | uint64(offset)
}

func splitUsageKey(key uint64) (shard int, offset int64) {
	return int(key >> 48), int64(key << 16 >> 16)
}

func (u *usage) load(dir, fingerprint string) {
	if dir == "" {
		return
	}
	u.path = filepath.Join(dir, "expert-uses-"+fingerprint)
	file, _ := os.ReadFile(u.path)
	data, found := bytes.CutPrefix(file, []byte(usageMagic))
	switch end := len(data) - crc32.Size; {
	case !found || end < 1:
	case data[0] > usageVersion:
		u.logger.Warn("a newer nightmail wrote the experts' frequencies; leaving them alone", "file", u.path)
		u.path = ""
	case (end-1)%usageRecord == 0 && crc32.ChecksumIEEE(data[:end]) == binary.LittleEndian.Uint32(data[end:]):
		for record := range slices.Chunk(data[1:end], usageRecord) {
			u.counts[binary.LittleEndian.Uint64(record)] = min(binary.LittleEndian.Uint32(record[8:]), maxUses)
		}
	}
}

func (u *usage) recall(b *Block) uint32 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.counts[usageKey(b)]
}

// update takes the counts of a list of blocks, and may halve them.
func (u *usage) update(counted *Block) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for b := counted; b != nil; b = b.nextCounted {
		if b.uses > 0 {
			u.counts[usageKey(b)] = b.uses
		}
	}
	total := 0
	for _, uses := range u.counts {
		total += int(uses)
	}
	if total < maxUses {
		return
	}
	for key := range u.counts {
		u.counts[key] /= 2
	}
	for b := counted; b != nil; b = b.nextCounted {
		b.uses /= 2
	}
}

func (u *usage) save() {
	if u.path == "" {
		return
	}
	u.saving.Lock()
	defer u.saving.Unlock()
	data := append([]byte(usageMagic), usageVersion)
	u.mu.Lock()
	for key, uses := range u.counts {
		data = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(data, key), uses)
	}
	u.mu.Unlock()
	data = binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data[len(usageMagic):]))
	err := os.MkdirAll(filepath.Dir(u.path), 0o700)
	if err == nil {
		err = disk.WriteFile(u.path, data, 0o600)
	}
	if err != nil {
		u.logger.Warn("cannot save the experts' frequencies", "error", err)
	}
}
