package main

import "nightmail/internal/compute/packed"

const planeBytes = packed.PlaneBytes

// plainSteps is embedded by decoders that have nothing to do but step.
type plainSteps struct{}

func (plainSteps) beginTile() {}
func (plainSteps) beginRun()  {}
func (plainSteps) beginStep() {}
func (plainSteps) aside()     {}

// pinned returns a constant, in a register if the kernel has enough of them to spare.
func (k *walk) pinned(words ...uint32) operand {
	if len(k.vecs.free) > k.working {
		return k.loaded(k.constant(words...))
	}
	return k.constant(words...)
}

// splitter turns vectors of BF16 into float32.
type splitter struct {
	*walk
	oddMask operand
}

func newSplitter(k *walk) splitter { return splitter{k, k.pinned(0xffff0000)} }

// split hands on the even and then the odd values of the index-th vector of some rows, and frees them.
func (s splitter) split(firstRow, index int, rows ...vec) {
	weights := make([]weight, len(rows))
	for i, v := range rows {
		even := s.vecs.take()
		s.shiftLeft(even, v, 16)
		weights[i] = weight{firstRow + i, 2 * index, even}
	}
	s.use(weights...)
	for i, v := range rows {
		weights[i] = weight{firstRow + i, 2*index + 1, v}
		s.do(and, v, v, s.oddMask)
	}
	s.use(weights...)
}

// rowPointers addresses a tile's four rows with two pointers and a stride.
type rowPointers struct{ first, third, stride reg }

func (k *walk) newRowPointers(first reg, stride string) rowPointers {
	return rowPointers{first, k.regs.take(), k.arg(k.field(stride))}
}

func (p rowPointers) begin(k *walk) {
	k.address(p.third, mem{base: p.first, index: p.stride})
	k.addInt(p.third, p.stride)
}

func (p rowPointers) row(r, offset int) mem {
	return mem{base: []reg{p.first, p.third}[r/2], index: p.stride * reg(r%2), offset: offset}
}

func (p rowPointers) advance(k *walk, bytes int) {
	k.addInt(p.first, bytes)
	k.addInt(p.third, bytes)
}

type bf16Decoder struct {
	plainSteps
	splitter
	rows rowPointers
}

func newBF16(k *walk) decoder {
	return &bf16Decoder{splitter: newSplitter(k), rows: k.newRowPointers(k.w, "RowStride")}
}

func (d *bf16Decoder) beginTile() { d.rows.begin(d.walk) }

func (d *bf16Decoder) step() {
	for index := range 2 * stepCols / d.size {
		for r := 0; r < tileRows; r += 2 {
			d.split(r, index, d.loaded(d.rows.row(r, index*d.size)), d.loaded(d.rows.row(r+1, index*d.size)))
		}
	}
	d.rows.advance(d.walk, 2*stepCols)
}

type widenedDecoder struct {
	plainSteps
	*walk
}

func newWidened(k *walk) decoder { return &widenedDecoder{walk: k} }

func (d *widenedDecoder) step() {
	for part := range stepCols / d.lanes {
		weights := make([]weight, tileRows)
		for r := range weights {
			weights[r] = weight{r, part, at(d.w, r*stepCols*4+part*d.size)}
		}
		d.use(weights...)
	}
	d.addInt(d.w, tileRows*stepCols*4)
}

type mxfp4Decoder struct {
	plainSteps
	splitter
	rows, scales rowPointers
	table        reg
	constants    []operand
}

func newMXFP4(k *walk) decoder {
	d := &mxfp4Decoder{
		splitter: splitter{walk: k}, rows: k.newRowPointers(k.w, "RowStride"),
		scales: k.newRowPointers(k.regs.take(), "SideRowStride"), table: k.arg(k.field("ScaleTable")),
	}
	if !k.floatTable {
		d.splitter = newSplitter(k)
	}
	for _, words := range k.mxfp4Constants() {
		d.constants = append(d.constants, k.pinned(words...))
	}
	return d
}

func (d *mxfp4Decoder) beginTile() {
	d.rows.begin(d.walk)
	d.loadInt(d.scales.first, d.side)
	d.scales.begin(d.walk)
}

func (d *mxfp4Decoder) beginRun() {
	t := d.regs.take()
	for r := range tileRows {
		d.address(t, d.scales.row(r, 0))
		d.addInt(t, d.field("SideAhead"))
		d.prefetch(at(t, 0), 1)
	}
	d.regs.release(t)
}

func (d *mxfp4Decoder) step() {
	for r := 0; r < tileRows; r += 2 {
		// Two rows at a time share their loads of the input, where there are registers for that.
		var parts [2][]weight
		for row := r; row < r+2; row++ {
			d.decodeRow(row, func(index int, v vec) {
				if d.floatTable {
					parts[index] = append(parts[index], weight{row, index, v})
				} else {
					d.split(row, index, v)
				}
			})
		}
		if d.floatTable {
			d.use(parts[0]...)
			d.use(parts[1]...)
		}
	}
	d.rows.advance(d.walk, stepCols/2)
	d.scales.advance(d.walk, 1)
}

func (d *mxfp4Decoder) decodeRow(row int, use func(index int, v vec)) {
	entry, entryBits, index := d.regs.take(), 5, 0
	if d.floatTable {
		entryBits = 6
	}
	d.loadUnsigned(entry, d.scales.row(row, 0), 1)
	d.shiftInt(entry, entryBits)
	d.decodeMXFP4(d.rows.row(row, 0), d.table, entry, d.constants, func(v vec) {
		use(index, v)
		index++
	})
	d.regs.release(entry)
}

// packedDecoder adds a base to each code from a table in the frame that has a byte for every weight of a
// block. A block with exceptions is decoded by the same code, from a patched copy of the table.
type packedDecoder struct {
	splitter
	codeMask operand
	// table is the band's bases, followed by the patched copy, and bases is the one in use.
	table, bases reg
	// list points at the next exception, which lies in the block numbered due.
	list, due, block reg
	// planes are those that a step decodes.
	planes []int
	// detours has the labels of each loop's way to the patching and back.
	detours [][2]string
}

const basesBytes = 2 * planeBytes

// basePattern is a byte shuffle that makes 16 bytes of a plane's bases from those of the four rows.
func basePattern(plane int) []uint32 {
	first, second := uint32(2*plane)*0x01010101, uint32(2*plane+1)*0x01010101
	return []uint32{first, first, second, second}
}

func newPacked(k *walk) decoder {
	r := k.regs.takeN(5)
	d := &packedDecoder{
		splitter: newSplitter(k), codeMask: k.pinned(packed.CodeMask),
		table: r[0], bases: r[1], list: r[2], due: r[3], block: r[4],
		planes: []int{0, 1},
	}
	k.address(d.table, k.local("bases", 2*basesBytes+cacheLine))
	k.addInt(d.table, cacheLine-1)
	k.shiftInt(d.table, -6)
	k.shiftInt(d.table, 6)
	return d
}

func (d *packedDecoder) beginTile() {
	d.loadInt(d.list, d.side)
	d.spreadBases(at(d.table, 0), at(d.list, 0))
	d.seek()
}

// seek finds the band's first exception that is not before the first step.
func (d *packedDecoder) seek() {
	d.loadInt(d.list, d.side)
	d.loadUnsigned(d.list, at(d.list, packed.BandRows), 4)
	d.shiftInt(d.list, 2)
	d.addInt(d.list, d.field("Exceptions"))
	d.prefetch(at(d.list, 2*cacheLine), 1)
	d.addInt(d.list, -packed.ExceptionBytes)
	d.loadInt(d.block, d.field("FirstStep"))
	seek := d.newLabel("seek")
	d.label(seek)
	d.nextException()
	d.jumpIf(d.due, "LT", d.block, seek)
}

func (d *packedDecoder) nextException() {
	d.addInt(d.list, packed.ExceptionBytes)
	d.loadUnsigned(d.due, at(d.list, 2), 2)
}

func (d *packedDecoder) beginRun() {}

func (d *packedDecoder) beginStep() {
	d.address(d.bases, at(d.table, 0))
	patch, patched := d.newLabel("patch"), d.newLabel("patched")
	d.detours = append(d.detours, [2]string{patch, patched})
	d.jumpIf(d.due, "EQ", d.block, patch)
	d.label(patched)
}

func (d *packedDecoder) step() {
	for offset := 0; offset < planeBytes; offset += d.size {
		for _, plane := range d.planes {
			codes, high := d.loaded(at(d.w, 2*planeBytes+offset)), d.vecs.take()
			if plane == 0 {
				d.do(and, high, codes, d.codeMask)
			} else {
				d.rotateLeft(high, codes, 4)
				d.do(and, high, high, d.codeMask)
			}
			d.vecs.release(codes)
			d.do(addBytes, high, high, at(d.bases, plane*planeBytes+offset))
			first, second := d.vecs.take(), d.loaded(at(d.w, plane*planeBytes+offset))
			d.do(zipLow, first, second, high)
			d.do(zipHigh, second, second, high)
			d.vecs.release(high)
			d.split(2*plane, offset/d.size, first, second)
		}
	}
	d.addInt(d.w, packed.BlockBytes)
	d.addInt(d.block, 1)
}

func (d *packedDecoder) aside() {
	done := d.newLabel("done")
	d.jump(done)
	for _, detour := range d.detours {
		d.label(detour[0])
		d.patch()
		d.jump(detour[1])
	}
	d.label(done)
}

func (d *packedDecoder) patch() {
	d.address(d.bases, at(d.table, basesBytes))
	for offset := 0; offset < basesBytes; offset += d.size {
		v := d.loaded(at(d.table, offset))
		d.store(at(d.bases, offset), v)
		d.vecs.release(v)
	}
	position, exponent, again := d.regs.take(), d.due, d.newLabel("again")
	d.label(again)
	d.loadUnsigned(position, at(d.list, 1), 1)
	d.loadUnsigned(exponent, at(d.list, 0), 1)
	d.storeByte(mem{base: d.bases, index: position}, exponent)
	d.nextException()
	d.jumpIf(d.due, "EQ", d.block, again)
	d.regs.release(position)
}
