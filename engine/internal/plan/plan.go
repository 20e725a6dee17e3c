// Package plan divides a memory budget among the engine's needs. It is a pure function of sizes.
package plan

import (
	"fmt"
	"strings"

	"nightmail/internal/bytesize"
)

// Model gives a model's needs in bytes.
type Model struct {
	// Trunk is the BF16 matrices that may be pinned or streamed, the head included.
	Trunk int64
	// Embedding is the table from which a position reads one row.
	Embedding int64
	// Fixed is the weights and buffers that must be on the device whatever the budget.
	Fixed int64
	// Heap is what the model's index and host buffers take of the Go heap.
	Heap int64
	// Slot holds one expert or one panel of the trunk.
	Slot int64
	// Experts counts all routed experts, Chosen those of one token in one layer.
	Experts, Chosen int
	// Row is the scratch memory for one position of a pass; MinScratch is what an image needs of the same memory.
	Row, MinScratch int64
	// State is a sequence's recurrent state, Position what each of its positions adds.
	State, Position int64
	MaxPositions    int
}

// Limits is what the owner and the machine allow.
type Limits struct {
	// Host bounds the whole process. Card is a GPU's own memory, or zero.
	Host, Card int64
	// DeviceHost is the part of Host that the back end takes for itself.
	DeviceHost int64
	// Sequences and Context are chosen by the plan when zero.
	Sequences, Context int
	// PreferPacked says that the back end computes faster from a packed trunk.
	PreferPacked bool
}

// Plan says where everything goes.
type Plan struct {
	Budget int64
	// Sequences may be open at once, each with up to Context positions. A pass has at most Rows positions.
	Sequences, Context, Rows int
	// Card and Host are the pinned parts of the trunk. Streamed is the rest, as stored.
	Card, Host Pinned
	Streamed   int64
	// Stage is room on the card for the host's part of the trunk to arrive in while the drives read experts.
	Stage int64
	// ExpertSlots and TrunkSlots hold reads in flight; CacheSlots keep frequent experts.
	ExpertSlots, TrunkSlots, CacheSlots int
	// ExpertsOnCard says that every expert fits the card, AllExperts that none is read after loading.
	ExpertsOnCard, AllExperts bool
	// EmbeddingInMemory says that not even the embedding's rows are read.
	EmbeddingInMemory bool
	// HostBytes is the most that the process will take.
	HostBytes int64

	model Model
}

// Pinned is a part of the trunk that stays in memory.
type Pinned struct {
	// Stored is its size in the checkpoint, Bytes the memory set aside for it.
	Stored, Bytes int64
	Packed        bool
}

// TooSmallError reports a budget below the least that works.
type TooSmallError struct {
	OnCard     bool
	Have, Need int64
}

func (e *TooSmallError) Error() string {
	what, cure := "memory", "raise --memory or model.memory"
	if e.OnCard {
		what, cure = "GPU memory", "raise --gpu-memory or choose the cpu back end"
	}
	// Rounding up keeps the printed figure enough.
	return fmt.Sprintf("%v of %s is too little: this model needs at least %v; %s, or ask for fewer tokens or sequences",
		bytesize.Size(e.Have), what, bytesize.Size(e.Need+e.Need/20), cure)
}

// String is the plan as printed at start.
func (p Plan) String() string {
	size := func(n int64) bytesize.Size { return bytesize.Size(n) }
	var trunk []string
	for _, tier := range []struct {
		Pinned
		place string
	}{{p.Card, "on the card"}, {p.Host, "in memory"}} {
		switch {
		case tier.Stored > 0 && tier.Packed:
			trunk = append(trunk, fmt.Sprintf("%v %s (packed into %v)", size(tier.Stored), tier.place, size(tier.Bytes)))
		case tier.Stored > 0:
			trunk = append(trunk, fmt.Sprintf("%v %s", size(tier.Stored), tier.place))
		}
	}
	if p.Streamed > 0 {
		trunk = append(trunk, fmt.Sprintf("%v streamed", size(p.Streamed)))
	}
	experts := fmt.Sprintf("streamed, %d of %d cached", p.CacheSlots, p.model.Experts)
	if p.ExpertsOnCard {
		experts = "on the card"
	} else if p.AllExperts {
		experts = "in memory"
	}
	return fmt.Sprintf("%v of %v; trunk %s; experts %s; %d x %d tokens of context; %d tokens a pass",
		size(p.HostBytes), size(p.Budget), strings.Join(trunk, ", "), experts, p.Sequences, p.Context, p.Rows)
}
