// Package arena lays matrices out in one block of device memory.
package arena

import "nightmail/internal/compute"

// alignFloats starts each matrix on a cache line.
const alignFloats = 16

// Arena hands out matrices like a stack. Without Memory it only measures, so the code that lays buffers out
// also gives their size.
type Arena struct {
	Memory     compute.Memory
	used, peak int
}

// Take returns a matrix whose rows lie end to end. Its contents are whatever was there.
func (a *Arena) Take(rows, cols int) compute.Matrix {
	m := compute.NewMatrix(a.Memory, rows, cols)
	m.Offset = a.used
	a.used += (rows*cols + alignFloats - 1) / alignFloats * alignFloats
	a.peak = max(a.peak, a.used)
	return m
}

// Mark names the present fill for Rewind.
func (a *Arena) Mark() int { return a.used }

// Rewind lets later matrices share the memory of those taken since the mark.
func (a *Arena) Rewind(mark int) { a.used = mark }

// Peak is the most floats that were ever taken.
func (a *Arena) Peak() int { return a.peak }
