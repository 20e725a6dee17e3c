package forward

import (
	"io"
	"unsafe"

	"nightmail/engine/internal/arena"
	"nightmail/engine/internal/k3"
	"nightmail/internal/compute"
)

// State is what a sequence's positions so far have left in the model.
type State struct {
	device    compute.Device
	memory    compute.Memory
	layers    []layerState
	positions int
}

// layerState uses one of its fields, by the layer's kind.
type layerState struct {
	kda kdaState
	// cache is [capacity, cache rank + shared].
	cache compute.Matrix
}

// filled lists what the layer holds after the given positions. The other kind's matrices are empty.
func (l layerState) filled(positions int) []compute.Matrix {
	return append(l.kda.history[:], l.kda.memory, l.cache.RowRange(0, positions))
}

type kdaState struct {
	// memory is [heads·d, d].
	memory compute.Matrix
	// history holds the last inputs of the q, k and v convolutions.
	history [3]compute.Matrix
}

func (s *kdaState) lay(a *arena.Arena, c *k3.Text) {
	s.memory = a.Take(c.KDAWidth(), c.KDA.HeadDim)
	for i := range s.history {
		s.history[i] = a.Take(c.KDA.ConvTaps-1, c.KDAWidth())
	}
}

func layState(a *arena.Arena, c *k3.Language, capacity int) []layerState {
	layers := make([]layerState, c.Layers)
	for n, layer := range c.Stack {
		if layer.KDA != nil {
			layers[n].kda.lay(a, c.Text)
		} else {
			layers[n].cache = a.Take(capacity, c.CacheWidth())
		}
	}
	return layers
}

// StateBytes is the memory of a state with room for the given positions.
func StateBytes(c *k3.Language, capacity int) int64 {
	var a arena.Arena
	layState(&a, c, capacity)
	return 4 * int64(a.Peak())
}

// SavedBytes is what Save writes at the given positions.
func SavedBytes(c *k3.Language, positions int) (bytes int64) {
	for _, l := range layState(&arena.Arena{}, c, positions) {
		for _, m := range l.filled(positions) {
			bytes += 4 * int64(m.Rows) * int64(m.Cols)
		}
	}
	return bytes
}

// NewState makes the state of an empty sequence that may grow to the given positions.
func (m *Model) NewState(capacity int) (*State, error) {
	memory, err := m.device.Alloc(int(StateBytes(m.c, capacity) / 4))
	if err != nil {
		return nil, err
	}
	return &State{device: m.device, memory: memory, layers: layState(&arena.Arena{Memory: memory}, m.c, capacity)}, nil
}

// Positions is the length of the sequence so far.
func (s *State) Positions() int { return s.positions }

// Free gives the state's memory back.
func (s *State) Free() { s.memory.Free() }

// Save writes the state's floats, layer by layer, in the byte order of every supported machine: little-endian.
func (s *State) Save(w io.Writer) error {
	return s.eachChunk(func(m compute.Matrix, floats []float32, bytes []byte) error {
		if err := s.device.Read(floats, m); err != nil {
			return err
		}
		_, err := w.Write(bytes)
		return err
	})
}

// Load replaces the state with what Save wrote at the given positions. After an error the state is useless.
func (s *State) Load(r io.Reader, positions int) error {
	s.positions = positions
	return s.eachChunk(func(m compute.Matrix, floats []float32, bytes []byte) error {
		if _, err := io.ReadFull(r, bytes); err != nil {
			return err
		}
		s.device.Write(m, floats)
		return nil
	})
}

// eachChunk visits the filled part of the state in pieces, with a host buffer of each piece's size in two views.
func (s *State) eachChunk(visit func(m compute.Matrix, floats []float32, bytes []byte) error) error {
	const chunkFloats = 1 << 18
	var buffer []float32
	for _, l := range s.layers {
		for _, m := range l.filled(s.positions) {
			for first := 0; first < m.Rows && m.Cols > 0; {
				rows := min(max(1, chunkFloats/m.Cols), m.Rows-first)
				buffer = resize(buffer, rows*m.Cols)
				bytes := unsafe.Slice((*byte)(unsafe.Pointer(&buffer[0])), 4*len(buffer))
				if err := visit(m.RowRange(first, rows), buffer, bytes); err != nil {
					return err
				}
				first += rows
			}
		}
	}
	return nil
}
