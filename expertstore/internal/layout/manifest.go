// Package layout stripes shards across drives, with copies and checksums.
//
// A shard is cut into stripes, which are dealt in a repeating pattern to lanes. A lane is a set of drives that each
// hold all of its stripes, end to end, so any range of a shard is one run of bytes a lane, to be read from any of
// the lane's drives. A drive keeps its lanes of a shard in one part file, beside a file with a checksum for each
// unit. A zero checksum marks a unit that is not there, so a download in progress is a layout like any other.
package layout

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/safetensors"
)

const (
	version = 1

	// MaxDrives keeps the lanes few enough for large reads.
	MaxDrives = 16
	// MaxCopies does the same.
	MaxCopies = 3
	// MaxUnit bounds the padding of a read at either end.
	MaxUnit = 128 << 10

	// minStripe keeps a piece within the 1,024 buffers that one read may fill.
	minStripe     = 16 << 10
	maxStripe     = 64 << 20
	maxPeriod     = 4096
	maxShardBytes = 1 << 42
)

// ErrNewer refuses a layout from a later release.
var ErrNewer = errors.New("it was written by a newer nightmail: upgrade to use it")

// Manifest describes a layout. Every drive has the same one.
type Manifest struct {
	// ID is random.
	ID string `json:"id"`
	// Model is the same for all layouts that descend from one source, and Sequence orders them.
	Model    string `json:"model"`
	Sequence int    `json:"sequence"`

	StripeBytes int64   `json:"stripe_bytes"`
	UnitBytes   int64   `json:"unit_bytes"`
	Drives      []Drive `json:"drives"`
	Lanes       []Lane  `json:"lanes"`

	Shards []File `json:"shards"`
	// Files are the small ones, which lie whole in every drive's folder.
	Files []File `json:"files"`
}

// Drive is a member of a layout.
type Drive struct {
	// Name is the folder that it had when the layout was made, for messages only.
	Name           string  `json:"name"`
	BytesPerSecond float64 `json:"bytes_per_second"`
}

// Lane is a set of drives that hold the same stripes.
type Lane struct {
	Drives []int `json:"drives"`
	// Stripes is the lane's share of the repeating pattern.
	Stripes int64 `json:"stripes"`
}

// File names a file of the checkpoint. A shard's hash is in its seal instead, being known only once it is written.
type File struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256,omitempty"`
}

// Copies returns the number of drives that hold each byte.
func (m *Manifest) Copies() int { return len(m.Lanes[0].Drives) }

type envelope struct {
	Version int `json:"version"`
	// SHA256 covers Layout without its white space.
	SHA256 string          `json:"sha256"`
	Layout json.RawMessage `json:"layout"`
}

func (m *Manifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	return json.MarshalIndent(envelope{version, fmt.Sprintf("%x", sha256.Sum256(body)), body}, "", " ")
}

func decode(data []byte) (*Manifest, error) {
	var e envelope
	err := json.Unmarshal(data, &e)
	if e.Version > version {
		return nil, ErrNewer
	}
	var body bytes.Buffer
	if err != nil || e.Version != version || json.Compact(&body, e.Layout) != nil ||
		fmt.Sprintf("%x", sha256.Sum256(body.Bytes())) != e.SHA256 {
		return nil, errors.New("it does not match its checksum")
	}
	var m Manifest
	if err := json.Unmarshal(e.Layout, &m); err != nil {
		return nil, err
	}
	if !m.valid() {
		return nil, errors.New("it describes no possible layout")
	}
	return &m, nil
}

var idPattern = regexp.MustCompile(`^[0-9a-f]{12}$`)

func (m *Manifest) valid() bool {
	if !idPattern.MatchString(m.ID) || len(m.Drives) > MaxDrives || len(m.Lanes) == 0 ||
		m.UnitBytes <= 0 || m.UnitBytes > MaxUnit || m.UnitBytes%disk.Align != 0 ||
		m.StripeBytes < minStripe || m.StripeBytes > maxStripe || m.StripeBytes%m.UnitBytes != 0 {
		return false
	}
	var period int64
	for _, lane := range m.Lanes {
		d := lane.Drives
		if len(d) == 0 || len(d) != m.Copies() || d[0] < 0 || d[len(d)-1] >= len(m.Drives) ||
			!slices.IsSorted(d) || len(slices.Compact(slices.Clone(d))) != len(d) ||
			lane.Stripes < 1 || lane.Stripes > maxPeriod-period {
			return false
		}
		period += lane.Stripes
	}
	return !slices.ContainsFunc(slices.Concat(m.Shards, m.Files), func(f File) bool {
		return !safetensors.IsFileName(f.Name) || f.Size < 0 || f.Size > maxShardBytes
	})
}
