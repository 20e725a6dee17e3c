package packed

import (
	"encoding/binary"
	"math/bits"

	"nightmail/internal/compute"
)

const (
	eachByte  = 0x0101010101010101
	signBits  = 0x80 * eachByte
	codeBits  = 0x07 * eachByte
	evenBytes = 0x00ff00ff00ff00ff
)

// Pack packs BF16 weights into the start of dst, which should hold MaxSize bytes and must not overlap them.
// It reports false if their shape is unsuited, their exponents are too scattered or dst is too short.
// Kernels are fastest when dst is aligned to 64 bytes.
func Pack(dst []byte, bf16 compute.Weights) (compute.Weights, bool) {
	rows, cols := bf16.Rows, bf16.Cols
	if bf16.Format != compute.BF16 || !Suits(rows, cols) || len(bf16.Data) < 2*rows*cols || len(dst) < MinSize(rows, cols) {
		return compute.Weights{}, false
	}
	w := compute.Weights{Format: compute.Packed, Rows: rows, Cols: cols, Data: dst[:min(len(dst), MaxSize(rows, cols))]}
	blocks, headers, exceptions := parts(w)
	p := packer{exceptions: exceptions}
	bandBytes := cols / BlockCols * BlockBytes
	for band := range rows / BandRows {
		p.packBand(blocks[band*bandBytes:][:bandBytes], headers[band*HeaderBytes:], bf16.Data[band*BandRows*2*cols:], cols)
		if p.used > len(exceptions) {
			return compute.Weights{}, false
		}
	}
	w.Data = w.Data[:len(blocks)+len(headers)+p.used]
	return w, true
}

// packer keeps the list of exceptions. It counts those that do not fit.
type packer struct {
	exceptions []byte
	used       int
}

func (p *packer) list(entry uint32) {
	if p.used+ExceptionBytes <= len(p.exceptions) {
		binary.LittleEndian.PutUint32(p.exceptions[p.used:], entry)
	}
	p.used += ExceptionBytes
}

func (p *packer) packBand(blocks, header, src []byte, cols int) {
	var rows [BandRows][]byte
	for r := range rows {
		rows[r] = src[r*2*cols:][:2*cols]
		header[r] = chooseBase(rows[r])
	}
	binary.LittleEndian.PutUint32(header[BandRows:], uint32(p.used/ExceptionBytes))
	for b := range cols / BlockCols {
		block := (*[BlockBytes]byte)(blocks[b*BlockBytes:])
		for r := range 2 {
			p.packRowPair(block, b, r, (*[2 * BlockCols]byte)(rows[r][2*BlockCols*b:]),
				(*[2 * BlockCols]byte)(rows[r+2][2*BlockCols*b:]), header[r], header[r+2])
		}
	}
	p.list(EndOfBand)
}

// packRowPair packs a block's share of rows r and r+2, whose codes share bytes, eight weights at a time.
func (p *packer) packRowPair(block *[BlockBytes]byte, index, r int, rowA, rowB *[2 * BlockCols]byte, baseA, baseB byte) {
	le := binary.LittleEndian
	for from := 0; from <= 2*BlockCols-16; from += 16 {
		at := from + r&1*8
		lowA, highA := splitBytes(le.Uint64(rowA[from:]), le.Uint64(rowA[from+8:]))
		lowB, highB := splitBytes(le.Uint64(rowB[from:]), le.Uint64(rowB[from+8:]))
		le.PutUint64(block[at:], lowA)
		le.PutUint64(block[PlaneBytes+at:], lowB)
		// An exponent below the base borrows from the next byte, but only after it has set a stray bit.
		a, b := highA&^signBits-uint64(baseA)*eachByte, highB&^signBits-uint64(baseB)*eachByte
		if (a|b)&^codeBits != 0 {
			a = p.codeOneByOne(highA, baseA, index, at)
			b = p.codeOneByOne(highB, baseB, index, PlaneBytes+at)
		}
		a, b = a|highA&signBits, b|highB&signBits
		le.PutUint32(block[2*PlaneBytes+at:], uint32(a)|bits.RotateLeft32(uint32(b), -4))
		le.PutUint32(block[2*PlaneBytes+at+4:], uint32(a>>32)|bits.RotateLeft32(uint32(b>>32), -4))
	}
}

// codeOneByOne returns the codes of eight high bytes, and lists those that have none.
func (p *packer) codeOneByOne(high uint64, base byte, block, at int) (codes uint64) {
	for i := range 8 {
		exponent := byte(high>>(8*i)) & 0x7f
		if code := exponent - base; code < 8 {
			codes |= uint64(code) << (8 * i)
		} else {
			p.list(uint32(block<<16 | (at+i)<<8 | int(exponent)))
		}
	}
	return codes
}

// splitBytes returns the low and the high bytes of eight weights.
func splitBytes(first, second uint64) (low, high uint64) {
	const evenWords, lowHalf = 0x0000ffff0000ffff, 1<<32 - 1
	// Three exchanges transpose the 8 × 2 bytes.
	t := (first>>32 ^ second) & lowHalf
	first, second = first^t<<32, second^t
	t = (first>>16 ^ second) & evenWords
	first, second = first^t<<16, second^t
	t = (first>>8 ^ second) & evenBytes
	return first ^ t<<8, second ^ t
}

// chooseBase puts the top of a row's window a little above the second largest weight of a sample, but keeps its
// bottom well below the typical one, so that outliers do not push the rest out. It works on BF16 bits, which
// are nearly logarithms.
func chooseBase(row []byte) byte {
	const samples, octave, maxBase = 256, 0x80, 0x7f - 7
	var largest, second, sum, count int
	stride := 2 * (len(row)/2/samples | 1)
	for i := 0; i+1 < len(row); i += stride {
		magnitude := int(binary.LittleEndian.Uint16(row[i:]) & 0x7fff)
		largest, second = max(largest, magnitude), max(second, min(largest, magnitude))
		sum, count = sum+magnitude, count+min(magnitude, 1)
	}
	fromTop, fromTypical := (second+octave*3/4)>>8-7, (sum/max(count, 1)-7*octave)>>8
	return byte(max(min(fromTop, fromTypical, maxBase), 0))
}
