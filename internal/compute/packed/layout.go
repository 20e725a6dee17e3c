// Package packed stores BF16 weights in about 12 bits each, without loss. The format lives in memory only.
//
// A weight's low byte (one exponent bit and the mantissa) is kept as it is. Its high byte is the sign and
// seven exponent bits, which within a row nearly always lie between the row's base and base+7. So four bits
// code it, and the rare others are listed as exceptions.
//
// Four rows make a band, and 32 columns of a band make a block. Data has three parts, all little-endian:
//
//	blocks      [rows/4][cols/32] of 192 bytes
//	headers     [rows/4] of 8 bytes: the four rows' bases, then the uint32 index of the band's first exception
//	exceptions  uint32 each: block<<16 | position<<8 | exponent
//
// A block is three planes of 64 bytes: A, B and C. A and B are the low bytes, and a weight's position is the
// offset of its low byte in the block:
//
//	position = row/2·64 + col/8·16 + row%2·8 + col%8
//
// C codes the high bytes. With c the uint32 at some offset of C, those that go with the four bytes at the same
// offset of A and of B are, byte by byte and without carries,
//
//	highA = (c & 0x87878787) + base
//	highB = (rotateLeft(c, 4) & 0x87878787) + base
//
// where base is that of the weights' row, in every byte. Interleaving 16 low bytes with their high bytes thus
// gives eight columns of two rows, which is one instruction a row at any vector width, and a GPU thread that
// reads 16 bytes of each plane has eight columns of four rows.
//
// An exception keeps its sign in C, with a code of zero, and its exponent takes the place of the base. A band's
// exceptions are sorted by block and end with EndOfBand. Gaussian weights have about one in 8,000.
package packed

import "nightmail/internal/compute"

// The format's dimensions.
const (
	BandRows       = 4
	BlockCols      = 32
	PlaneBytes     = 64
	BlockBytes     = 3 * PlaneBytes
	HeaderBytes    = 8
	ExceptionBytes = 4
	// EndOfBand ends a band's exceptions. It sorts after every block.
	EndOfBand = 0xffffffff
	// CodeMask selects the sign and the three-bit code in each of four bytes.
	CodeMask = 0x87878787
)

const (
	maxBlocksPerBand = EndOfBand >> 16
	// More exceptions than one in so many weights would slow the kernels down too much.
	weightsPerException = 64
)

// Suits reports whether a matrix of this shape can be packed.
func Suits(rows, cols int) bool {
	return rows > 0 && cols > 0 && rows%BandRows == 0 && cols%BlockCols == 0 && cols/BlockCols < maxBlocksPerBand
}

// Offsets returns where the headers and the exceptions begin in the Data of a packed matrix.
func Offsets(rows, cols int) (headers, exceptions int) {
	bands := rows / BandRows
	headers = bands * (cols / BlockCols) * BlockBytes
	return headers, headers + bands*HeaderBytes
}

// MinSize returns the size of a packed matrix that has no exceptions.
func MinSize(rows, cols int) int {
	_, exceptions := Offsets(rows, cols)
	return exceptions + rows/BandRows*ExceptionBytes
}

// MaxSize returns the most bytes that Pack writes: about 0.78 of BF16, where 0.751 is usual.
func MaxSize(rows, cols int) int {
	return MinSize(rows, cols) + rows*cols/weightsPerException*ExceptionBytes
}

// parts cuts a packed matrix into its three parts.
func parts(w compute.Weights) (blocks, headers, exceptions []byte) {
	h, e := Offsets(w.Rows, w.Cols)
	return w.Data[:h], w.Data[h:e], w.Data[e:]
}

// position returns the offset in a block of a weight's low byte.
func position(row, col int) int { return row/2*PlaneBytes + col/8*16 + row%2*8 + col%8 }
