package conformance

import (
	"encoding/binary"
	"errors"
	"math"

	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
)

// host copies bytes into host memory, at an offset from a page boundary.
func (r *rig) host(data []byte, offset int) []byte {
	memory, err := r.AllocHost(offset + len(data))
	if err != nil {
		r.fail(err)
		return nil
	}
	r.owned = append(r.owned, memory)
	own := memory.Bytes()[offset:][:len(data)]
	copy(own, data)
	return own
}

// at puts weights in host memory, at an offset from a page boundary.
func (r *rig) at(w compute.Weights, offset int) compute.Weights {
	w.Data = r.host(w.Data, offset)
	if w.Format == compute.MXFP4 {
		w.Scales = r.host(w.Scales, offset)
	}
	return w
}

// kept moves weights to the device's own memory, if it has any.
func (r *rig) kept(w compute.Weights) compute.Weights {
	if r.Info().OwnBytes == 0 {
		return w
	}
	w, err := r.Keep(w)
	r.fail(err)
	return w
}

func (r *rig) packed(w compute.Weights) compute.Weights {
	p, ok := packed.Pack(make([]byte, packed.MaxSize(w.Rows, w.Cols)), w)
	if !ok {
		r.fail(errors.New("the weights cannot be packed"))
	}
	return r.at(p, 0)
}

// bf16 returns weights in rows of different scales. Some are tiny or zero, which packing makes exceptions of.
func (r *rig) bf16(rows, cols int) compute.Weights {
	w := compute.Weights{Format: compute.BF16, Rows: rows, Cols: cols, Data: make([]byte, 2*rows*cols)}
	for i, v := range r.normal(rows*cols, 1/math.Sqrt(float64(cols))) {
		v /= float32(int(1) << (i / cols % 5))
		switch r.random.IntN(1000) {
		case 0:
			v = 0
		case 1, 2:
			v *= 0x1p-20
		}
		setBF16(w, i/cols, i%cols, uint16(math.Float32bits(v)>>16))
	}
	return w
}

func setBF16(w compute.Weights, row, col int, bits uint16) {
	binary.LittleEndian.PutUint16(w.Data[2*(row*w.Cols+col):], bits)
}

func (r *rig) mxfp4(rows, cols int) compute.Weights {
	w := compute.Weights{
		Format: compute.MXFP4, Rows: rows, Cols: cols, Data: make([]byte, rows*cols/2), Scales: make([]byte, rows*cols/32),
	}
	for i := range w.Data {
		w.Data[i] = byte(r.random.Uint32())
	}
	for i := range w.Scales {
		w.Scales[i] = byte(120 + r.random.IntN(4))
	}
	return w
}

// panel returns some rows of BF16 or MXFP4 weights.
func panel(w compute.Weights, s span) compute.Weights {
	data, scales := len(w.Data)/w.Rows, len(w.Scales)/w.Rows
	w.Rows, w.Data, w.Scales = s.n, w.Data[s.first*data:][:s.n*data], w.Scales[s.first*scales:][:s.n*scales]
	return w
}

// decode returns the values of BF16 or MXFP4 weights, by row.
func decode(w compute.Weights) [][]float64 {
	rows := make([][]float64, w.Rows)
	for row := range rows {
		rows[row] = make([]float64, w.Cols)
		for col := range rows[row] {
			rows[row][col] = decodeOne(w, row*w.Cols+col)
		}
	}
	return rows
}

func decodeOne(w compute.Weights, i int) float64 {
	if w.Format == compute.BF16 {
		return float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(w.Data[2*i:])) << 16))
	}
	nibble, scale := w.Data[i/2]>>(i%2*4), int(w.Scales[i/32])
	if scale == 255 {
		return math.NaN()
	}
	value := math.Ldexp([...]float64{0, 0.5, 1, 1.5, 2, 3, 4, 6}[nibble&7], scale-127)
	if nibble&8 != 0 {
		return -value
	}
	return value
}

// times returns weights · x.
func times(weights [][]float64, x []float64) []exact {
	out := make([]exact, len(weights))
	for i, row := range weights {
		out[i] = dot(row, x)
	}
	return out
}
