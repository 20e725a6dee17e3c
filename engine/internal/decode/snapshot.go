package decode

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"nightmail/engine/internal/forward"
	"nightmail/internal/llm"
)

// A snapshot is this line, the state's key in hex, the state's floats, and a CRC-32C of all before it.
const snapshotMagic = "nightmail state 1\n"

// arithmeticVersion must be raised by any change above the device that changes a bit of the state.
const arithmeticVersion = 1

// State identifies the state as it is now.
func (s *Sequence) State() llm.StateID {
	n := s.Positions()
	key := s.key(n)
	size := forward.SavedBytes(s.runner.checkpoint.Language, n) + int64(len(snapshotMagic)+len(key)+crc32.Size)
	return llm.StateID{Key: key, Positions: n, Bytes: size}
}

// key digests everything that determines the state after n positions.
func (s *Sequence) key(n int) string {
	c := s.runner.checkpoint
	identity := fmt.Appendf(nil, "%d %q %q %d\n", arithmeticVersion, c.Store.Fingerprint(), s.runner.device.Info().Numerics, n)
	for _, input := range s.inputs[:n] {
		identity = binary.LittleEndian.AppendUint32(identity, uint32(input))
	}
	for _, image := range s.prompt.images {
		if image.start < n {
			identity = fmt.Appendf(identity, "%x %+v\n", sha256.Sum256(image.File), *c.Images)
		}
	}
	sum := sha256.Sum256(identity)
	return hex.EncodeToString(sum[:])
}

// Save writes a snapshot of the state.
func (s *Sequence) Save(w io.Writer) error {
	if !s.runner.open[s] {
		return errClosed
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	summed := io.MultiWriter(w, sum)
	if _, err := io.WriteString(summed, snapshotMagic+s.key(s.Positions())); err != nil {
		return err
	}
	if err := s.state.Save(summed); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// Restore takes the longest usable snapshot into a sequence that has not been stepped. The last input is always
// left to compute, since its logits are not saved. After an error the sequence is closed.
func (s *Sequence) Restore(offers []llm.Snapshot) (err error) {
	offers = slices.SortedFunc(slices.Values(offers), func(a, b llm.Snapshot) int { return cmp.Compare(b.Positions, a.Positions) })
	for _, offer := range offers {
		if offer.Positions < 1 || offer.Positions >= len(s.inputs) || offer.Key != s.key(offer.Positions) {
			continue
		}
		if err = s.load(offer); err == nil {
			return nil
		}
		if offer.Damaged != nil {
			offer.Damaged(err)
		}
		s.state.Free()
		if s.state, err = s.runner.Model.NewState(s.capacity); err != nil {
			delete(s.runner.open, s)
			return err
		}
	}
	return nil
}

func (s *Sequence) load(offer llm.Snapshot) error {
	file, err := offer.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	summed := io.TeeReader(file, sum)
	if err := expect(summed, []byte(snapshotMagic+offer.Key), "the snapshot has another version or holds another state"); err != nil {
		return err
	}
	if err := s.state.Load(summed, offer.Positions); err != nil {
		return fmt.Errorf("reading the snapshot: %w", err)
	}
	return expect(file, sum.Sum(nil), "the snapshot's checksum is wrong")
}

func expect(r io.Reader, want []byte, otherwise string) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return fmt.Errorf("reading the snapshot: %w", err)
	}
	if !bytes.Equal(got, want) {
		return errors.New(otherwise)
	}
	return nil
}
