package packed

import (
	"encoding/binary"
	"math/bits"

	"nightmail/internal/compute"
)

// Block is the BF16 bits of one block's weights.
type Block [BandRows][BlockCols]uint16

// Unpack restores packed weights into the start of dst, which must hold two bytes a weight.
func Unpack(dst []byte, w compute.Weights) compute.Weights {
	blocks, headers, exceptions := parts(w)
	perBand := w.Cols / BlockCols
	var block Block
	for band := range w.Rows / BandRows {
		for index := range perBand {
			block.Decode(blocks[(band*perBand+index)*BlockBytes:], headers[band*HeaderBytes:], exceptions, index)
			for r := range block {
				row := dst[2*((band*BandRows+r)*w.Cols+index*BlockCols):]
				for c, weight := range &block[r] {
					binary.LittleEndian.PutUint16(row[2*c:], weight)
				}
			}
		}
	}
	return compute.Weights{Format: compute.BF16, Rows: w.Rows, Cols: w.Cols, Data: dst[:2*w.Rows*w.Cols]}
}

// Decode is the reference for kernels. It sets b from the block that data begins with, given its band's
// header, the whole matrix's exceptions and its index in the band.
func (b *Block) Decode(data, header, exceptions []byte, index int) {
	le := binary.LittleEndian
	var bases [2 * PlaneBytes]byte
	for at := range bases {
		bases[at] = header[at/PlaneBytes*2+at/8%2]
	}
	list := exceptions[ExceptionBytes*int(le.Uint32(header[BandRows:])):]
	for ; int(le.Uint16(list[2:])) <= index; list = list[ExceptionBytes:] {
		if int(le.Uint16(list[2:])) == index {
			bases[list[1]] = list[0]
		}
	}
	for r := range b {
		for c := range b[r] {
			at := position(r, c)
			codes := bits.RotateLeft32(le.Uint32(data[2*PlaneBytes+at%PlaneBytes&^3:]), r/2*4) & CodeMask
			high := byte(codes>>(at%4*8)) + bases[at]
			b[r][c] = uint16(high)<<8 | uint16(data[at])
		}
	}
}
