package gpu

import (
	"fmt"
	"unsafe"

	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// mailbox is host memory through which kernels copy values in and out. A card's copy engine would make
// these few bytes wait behind the weights. The host fills one half while the GPU empties the other.
type mailbox struct {
	buffer Buffer
	half   int
	used   int
	// emptied is reached when the GPU has finished with the other half.
	emptied Mark
}

func (d *Device) parcelFloats() int { return d.props.MailboxBytes / 2 / 4 }

// parcel returns the mailbox's room for rows by cols floats, as the host and as the GPU see it.
func (d *Device) parcel(rows, cols int) ([]float32, kernels.View) {
	m := &d.mailbox
	if m.used+rows*cols > d.parcelFloats() {
		filled := d.mark()
		d.check(d.driver.Await(m.emptied))
		m.half, m.used, m.emptied = 1-m.half, 0, filled
	}
	start := m.half*d.parcelFloats() + m.used
	m.used += rows * cols
	host := unsafe.Slice((*float32)(unsafe.Pointer(&m.buffer.Bytes()[4*start])), rows*cols)
	return host, kernels.View{Data: m.buffer.Use().Floats(start), Stride: int64(cols)}
}

// inParcels cuts a matrix whose rows lie end to end in values into blocks that fit the mailbox.
func (d *Device) inParcels(values []float32, view kernels.View, rows, cols int, each func(values []float32, view kernels.View, rows, cols int)) {
	if len(values) < rows*cols {
		d.check(fmt.Errorf("%d values do not fill a %d by %d matrix", len(values), rows, cols))
	}
	if cols == 0 {
		return
	}
	rowStep, colStep := max(d.parcelFloats()/cols, 1), d.parcelFloats()
	for row := 0; row < rows; row += rowStep {
		for col := 0; col < cols && d.err == nil; col += colStep {
			each(values[row*cols+col:], view.From(row, col), min(rowStep, rows-row), min(colStep, cols-col))
		}
	}
}

func (d *Device) send(dst kernels.View, rows, cols int, src []float32) {
	d.inParcels(src, dst, rows, cols, func(src []float32, dst kernels.View, rows, cols int) {
		host, parcel := d.parcel(rows, cols)
		copy(host, src)
		d.mapViews(compute.Func{Kind: compute.Copy}, dst, parcel, parcel, rows, cols)
	})
}

// sendList copies indices and then weights into the scratch buffer, from the given word on.
func (d *Device) sendList(first int, index []int32, weights []float32) kernels.Address {
	d.list = append(append(d.list[:0], unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(index))), len(index))...), weights...)
	if 4*(first+len(d.list)) > d.props.ScratchBytes {
		d.check(fmt.Errorf("a list of %d rows is too long for one operation", len(index)))
	}
	address := d.scratch.Use().Floats(first)
	d.send(kernels.View{Data: address}, 1, len(d.list), d.list)
	return address
}

// checkRows fails the device unless every index names one of n rows.
func (d *Device) checkRows(index []int32, n int) {
	for _, row := range index {
		if row < 0 || int(row) >= n {
			d.check(fmt.Errorf("row %d is not among a matrix's %d", row, n))
			return
		}
	}
}

// Write implements compute.Device.
func (d *Device) Write(dst compute.Matrix, src []float32) {
	if !d.begin() {
		return
	}
	defer d.driver.End()
	d.send(d.view(dst), dst.Rows, dst.Cols, src)
}

// Read implements compute.Device.
func (d *Device) Read(dst []float32, src compute.Matrix) error {
	if d.begin() {
		d.inParcels(dst, d.view(src), src.Rows, src.Cols, func(dst []float32, src kernels.View, rows, cols int) {
			host, parcel := d.parcel(rows, cols)
			d.mapViews(compute.Func{Kind: compute.Copy}, parcel, src, src, rows, cols)
			d.drain()
			copy(dst, host)
		})
		d.driver.End()
	}
	return d.Wait()
}
