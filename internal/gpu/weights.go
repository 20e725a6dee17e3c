package gpu

import (
	"errors"
	"fmt"

	"nightmail/internal/compute"
	"nightmail/internal/compute/packed"
	"nightmail/internal/gpu/kernels"
)

// stripBorrowBytes bounds a round of borrowed weights when few tokens use them. It holds one expert or one
// panel, which leaves little to compute once the last round has arrived.
const stripBorrowBytes = 20 << 20

// matrix is weights as a kernel finds them.
type matrix struct {
	kernels.StoredMatrix
	format kernels.Format
	cols   int
}

// rowRange views n rows from first of a BF16 or F32 matrix.
func (m matrix) rowRange(first, n int) matrix {
	m.Data += kernels.Address(first) * kernels.Address(m.RowBytes)
	m.Rows = uint32(n)
	return m
}

func floatMatrix(view kernels.View, cols int) matrix {
	return matrix{kernels.StoredMatrix{Data: view.Data, RowBytes: uint32(4 * view.Stride)}, kernels.F32, cols}
}

// kept is compute.Weights.Kept.
type kept struct {
	device *Device
	matrix matrix
}

// Keep implements compute.Device.
func (d *Device) Keep(w compute.Weights) (compute.Weights, error) {
	if !d.begin() {
		return compute.Weights{}, d.err
	}
	defer d.driver.End()
	if err := d.roomFor(hostBytes(&w)); err != nil {
		return compute.Weights{}, d.named(err)
	}
	m, err := place(&w, d.driver.Keep)
	if err != nil {
		return compute.Weights{}, d.named(err)
	}
	d.ownBytes -= int64(hostBytes(&w))
	return compute.Weights{Format: w.Format, Rows: w.Rows, Cols: w.Cols, Kept: &kept{d, m}}, nil
}

// locate makes weights readable until returnBorrowed.
func (d *Device) locate(w *compute.Weights) matrix {
	if d.err != nil {
		return matrix{}
	}
	if w.Kept == nil {
		m, err := place(w, d.borrow)
		d.check(err)
		return m
	}
	k, ok := w.Kept.(*kept)
	if !ok || k.device != d {
		d.check(errors.New("the weights are kept by another device"))
		return matrix{}
	}
	return k.matrix
}

// place checks that weights have the bytes of their shape, and gives them addresses.
func place(w *compute.Weights, put func([]byte) (kernels.Address, error)) (matrix, error) {
	m := matrix{cols: w.Cols}
	if w.Rows == 0 || w.Cols == 0 {
		return m, nil
	}
	var sound bool
	switch w.Format {
	case compute.BF16:
		m.format, m.RowBytes = kernels.BF16, uint32(2*w.Cols)
		sound = len(w.Data) >= 2*w.Rows*w.Cols
	case compute.MXFP4:
		m.format, m.RowBytes = kernels.MXFP4, uint32(w.Cols/2)
		sound = w.Cols%32 == 0 && len(w.Data) >= w.Rows*w.Cols/2 && len(w.Scales) >= w.Rows*w.Cols/32
	case compute.Packed:
		m.format, m.RowBytes = kernels.Packed, uint32(w.Cols/packed.BlockCols*packed.BlockBytes)
		sound = packed.Suits(w.Rows, w.Cols) && len(w.Data) >= packed.MinSize(w.Rows, w.Cols)
	}
	if !sound || w.Rows < 0 || w.Cols < 0 {
		return matrix{}, fmt.Errorf("%d bytes are not a %d by %d matrix in format %d", hostBytes(w), w.Rows, w.Cols, w.Format)
	}
	m.Rows = uint32(w.Rows)
	var err error
	if m.Data, err = put(w.Data); err != nil {
		return matrix{}, err
	}
	switch w.Format {
	case compute.MXFP4:
		m.Extra, err = put(w.Scales)
	case compute.Packed:
		headers, _ := packed.Offsets(w.Rows, w.Cols)
		m.Extra = m.Data + kernels.Address(headers)
		if m.Data%4 != 0 {
			err = errors.New("packed weights must start at a multiple of 4 bytes")
		}
	}
	return m, err
}

func hostBytes(w *compute.Weights) int { return len(w.Data) + len(w.Scales) }

func (d *Device) borrow(data []byte) (kernels.Address, error) {
	if address := d.staged[span{&data[0], len(data)}]; address != 0 {
		return address, nil
	}
	d.borrowedBytes += len(data)
	if d.isCard() {
		d.linkBytes += int64(len(data))
	}
	return d.driver.Borrow(data)
}

// mustReturn says whether the borrowed weights should be used and returned before more are borrowed for
// some number of tokens. Tiles need large rounds to fill the GPU.
func (d *Device) mustReturn(more, tokens int) bool {
	limit := d.props.BorrowBytes
	if tokens <= stripTokens {
		limit = min(limit, stripBorrowBytes)
	}
	return limit != 0 && more != 0 && d.borrowedBytes+more > limit
}

func (d *Device) returnBorrowed() {
	if d.borrowedBytes != 0 {
		d.check(d.driver.Return())
		d.borrowedBytes = 0
	}
}
