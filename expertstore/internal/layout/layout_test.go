package layout

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func drawPlan(t *testing.T, random *rand.Rand) (m *Manifest, room []float64) {
	n := 1 + random.IntN(8)
	drives := make([]Drive, n)
	for i := range drives {
		drives[i].BytesPerSecond = 1e8 * float64(1+random.IntN(140))
		room = append(room, []float64{0, 0.01, 0.2, 0.3, 0.5, 0.8, 1.5}[random.IntN(7)])
	}
	shards := slices.Repeat([]File{{Name: "shard", Size: 16_990_916_912}}, 3)
	m, err := Plan(shards, drives, room, 1+random.IntN(min(n, MaxCopies)))
	if err != nil {
		t.Fatal(err)
	}
	return m, room
}

func TestPlansAreValidAndFitWhenTheyCan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		m, room := drawPlan(t, random)
		data, _ := m.encode()
		if _, err := decode(data); err != nil {
			t.Fatal(err)
		}
		usable := 0.0
		for _, r := range room {
			usable += min(max(r-0.004, 0), 1)
		}
		for drive, bytes := range m.PartBytes()[0] {
			share := float64(bytes) / float64(m.Shards[0].Size)
			if math.Abs(share-m.Share(drive)) > 0.001 || usable >= float64(m.Copies()) && share > room[drive] {
				t.Fatalf("drive %d holds %v of the model, with room for %v", drive, share, room[drive])
			}
		}
	}
}

func TestEveryByteHasOnePlaceInOneLane(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		m, _ := drawPlan(t, random)
		p, offset := newPattern(m), max(0, random.Int64N(1<<16)*m.StripeBytes+random.Int64N(3)-1)
		var before, owners int64
		for lane := range m.Lanes {
			at := p.before(lane, offset)
			if before += at; p.before(lane, offset+1) > at {
				if owners++; p.inShard(lane, at) != offset {
					t.Fatalf("%d comes back as %d", offset, p.inShard(lane, at))
				}
			}
		}
		if before != offset || owners != 1 {
			t.Fatalf("%d bytes before %d, in %d lanes", before, offset, owners)
		}
	}
}

// Layouts on people's drives depend on these values for ever.
func TestVersionOneStaysAsItIs(t *testing.T) {
	m := &Manifest{
		ID: "0123456789ab", StripeBytes: 256 << 10, UnitBytes: 64 << 10, Drives: make([]Drive, 3),
		Lanes:  []Lane{{[]int{0, 1}, 4}, {[]int{0, 2}, 2}, {[]int{1, 2}, 1}},
		Shards: []File{{Name: "shard", Size: 10<<18 + 1}},
	}
	shard := New(m, []string{"a", "b", "c"}).Shard("shard")
	got := fmt.Sprintf("%v %v %d %#x", shard.layout.pattern.laneAt, shard.parts[1].starts, shard.parts[1].size, shard.checksum(128<<10, []byte("weights")))
	if want := "[0 1 0 2 0 1 0] [0 0 1572864] 1835009 0x5889ec43"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestADamagedManifestIsNeverBelieved(t *testing.T) {
	m, _ := Plan([]File{{Name: "shard", Size: 5}}, make([]Drive, 2), []float64{1, 1}, 1)
	data, _ := m.encode()
	for i := range data {
		damaged := slices.Clone(data)
		damaged[i] ^= 1
		if _, err := decode(damaged); err == nil {
			t.Fatalf("accepted %s", damaged)
		}
	}
	if _, err := decode(bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))); err != nil {
		t.Errorf("with other line ends: %v", err)
	}
}

// The checksum is made to fit, so that it is the validation that is tried.
func FuzzManifest(f *testing.F) {
	m, _ := Plan([]File{{Name: "shard", Size: 1 << 20}}, make([]Drive, 3), []float64{1, 1, 1}, 2)
	body, _ := json.Marshal(m)
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := decode(fmt.Appendf(nil, `{"version":1,"sha256":"%x","layout":%s}`, sha256.Sum256(body), body))
		if err != nil || len(m.Shards) == 0 {
			return
		}
		shard := New(m, make([]string, len(m.Drives))).Shard(m.Shards[0].Name)
		var bytes int64
		for _, piece := range shard.Split(nil, make([]byte, 8*shard.Unit()), 0) {
			bytes += piece.Length
		}
		if want := min(shard.Size, 8*shard.Unit()); bytes < want || bytes >= want+shard.Unit() {
			t.Errorf("pieces of %d bytes for %d", bytes, want)
		}
	})
}
