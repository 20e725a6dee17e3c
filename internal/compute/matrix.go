package compute

// Matrix is a row-major view of float32 memory. Offset and Stride count floats. No size need be a multiple
// of anything.
type Matrix struct {
	Memory             Memory
	Offset             int
	Rows, Cols, Stride int
}

// NewMatrix views rows that lie end to end from the start of memory.
func NewMatrix(memory Memory, rows, cols int) Matrix {
	return Matrix{Memory: memory, Rows: rows, Cols: cols, Stride: cols}
}

// RowRange views n rows from first.
func (m Matrix) RowRange(first, n int) Matrix {
	m.Offset += first * m.Stride
	m.Rows = n
	return m
}

// ColRange views n columns from first.
func (m Matrix) ColRange(first, n int) Matrix {
	m.Offset += first
	m.Cols = n
	return m
}

// Format is how weights are stored.
type Format uint8

// The formats.
const (
	// BF16 is little-endian bfloat16, with any number of columns.
	BF16 Format = iota
	// MXFP4 has two values a byte, the even column in the low nibble, and a scale byte for every 32 columns.
	MXFP4
	// Packed is BF16 in about 12 bits a weight, without loss. Its products have the same bits as BF16's.
	Packed
)

// Weights is a matrix [Rows, Cols] of stored weights, a row for each output. Streamed bytes lie where the
// file put them, so nothing is aligned beyond its element's size.
type Weights struct {
	Format     Format
	Rows, Cols int
	Data       []byte
	// Scales belongs to MXFP4.
	Scales []byte
	// Kept is the device's handle on weights from Keep, which have no Data or Scales.
	Kept any
}
