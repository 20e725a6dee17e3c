package cpu

import (
	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
	"nightmail/internal/cpu/kernel"
)

// view is a matrix whose bounds have been checked.
type view struct {
	data               []float32
	rows, cols, stride int
}

func dense(data []float32, rows, cols int) view { return view{data, rows, cols, cols} }

// view fails the device if m lies outside its memory.
func (d *Device) view(m compute.Matrix) view {
	if !d.require(min(m.Rows, m.Cols, m.Stride, m.Offset) >= 0, "a matrix has a negative size") {
		return view{}
	}
	if m.Rows == 0 || m.Cols == 0 {
		return view{rows: m.Rows, cols: m.Cols}
	}
	mem, ours := m.Memory.(*memory)
	end := m.Offset + (m.Rows-1)*m.Stride + m.Cols
	if !d.require(ours && end <= len(mem.bytes)/floatBytes, "a matrix lies outside its memory") {
		return view{}
	}
	return view{mem.floats()[m.Offset:end], m.Rows, m.Cols, m.Stride}
}

func (v view) row(r int) []float32 { return v.data[r*v.stride:][:v.cols] }

func (v view) is(rows, cols int) bool { return v.rows == rows && v.cols == cols }

func (v view) rowRange(first, n int) view { return view{v.data[first*v.stride:], n, v.cols, v.stride} }

func (v view) colRange(first, n int) view { return view{v.data[first:], v.rows, n, v.stride} }

func (v view) copyFrom(src view) {
	for r := range v.rows {
		copy(v.row(r), src.row(r))
	}
}

// wellFormed reports whether w has all the bytes that its shape needs.
func wellFormed(w *compute.Weights) bool {
	n := w.Rows * w.Cols
	switch {
	case w.Rows < 0 || w.Cols <= 0:
		return false
	case w.Format == compute.BF16:
		return len(w.Data) >= 2*n
	case w.Format == compute.MXFP4:
		return w.Cols%kernel.StepCols == 0 && len(w.Data) >= n/2 && len(w.Scales) >= n/kernel.StepCols
	default:
		return w.Format == compute.Packed && packed.Suits(w.Rows, w.Cols) && len(w.Data) >= packed.MinSize(w.Rows, w.Cols)
	}
}

// within reports whether every index names one of n rows.
func within(index []int32, n int) bool {
	for _, i := range index {
		if i < 0 || int(i) >= n {
			return false
		}
	}
	return true
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// share returns the i-th of n nearly equal parts of total.
func share(total, n, i int) (first, size int) {
	first = i * total / n
	return first, (i+1)*total/n - first
}
