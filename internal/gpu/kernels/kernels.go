// Package kernels holds the GPU kernels, written once in the subset that CUDA C++ and Metal's language
// share, and the Go side of their names, sizes and arguments.
package kernels

import (
	_ "embed" // The kernels are real files.
	"unsafe"
)

var (
	//go:embed common.h
	common string
	//go:embed functions.h
	functions string
	//go:embed weights.h
	weights string
	//go:embed product.h
	product string
	//go:embed blend.h
	blend string
	//go:embed rows.h
	rows string
	//go:embed elements.h
	elements string
	//go:embed recurrent.h
	recurrent string
	//go:embed measure.h
	measure string
)

// Source returns the whole program for a language, given its prelude.
func Source(prelude string) string {
	return prelude + common + functions + weights + product + blend + rows + elements + recurrent + measure
}

// ID is a kernel's index in List.
type ID int

// The kernels, apart from the products.
const (
	BlendBF16 ID = iota
	BlendF32
	Norm
	Mix
	Softmax
	Map
	Rotate
	Combine
	Conv
	Delta
	Scan
	Burn
	firstProduct

	// Count is the number of kernels.
	Count = int(firstProduct) + int(Formats)*int(Shapes)
)

// Format is how a product's matrix is stored: one of compute's formats, or F32 for attention's keys.
type Format int

// The formats.
const (
	BF16 Format = iota
	MXFP4
	Packed
	F32
	Formats
)

// Shape is how a product's work is dealt to threads. All shapes give the same bits.
type Shape int

// The shapes. Only Ragged takes operands that are not aligned, or columns that do not fill chunks.
const (
	One Shape = iota
	Few
	Ragged
	Tile
	WideTile
	Shapes
)

// Tokens is the number of tokens that one group computes.
func (s Shape) Tokens() int { return [Shapes]int{1, 4, 4, 32, 64}[s] }

// Rows is the number of the matrix's rows that one group computes.
func (s Shape) Rows() int { return [Shapes]int{16, 16, 16, 128, 128}[s] }

// ProductKernel names the product of a format and a shape.
func ProductKernel(format Format, shape Shape) ID {
	return firstProduct + ID(format)*ID(Shapes) + ID(shape)
}

// Kernel describes an entry point.
type Kernel struct {
	Name string
	// Lanes is the number of threads in a group.
	Lanes int
	// ArgBytes is the size of its one argument.
	ArgBytes uintptr
	// Long says that one launch may run for a noticeable time.
	Long bool
}

// List returns every kernel, by ID.
func List() []Kernel {
	list := make([]Kernel, Count)
	add := func(id ID, name string, argBytes uintptr) {
		list[id] = Kernel{Name: name + "_kernel", Lanes: GroupLanes, ArgBytes: argBytes}
	}
	add(BlendBF16, "bf16_blend", unsafe.Sizeof(BlendArgs{}))
	add(BlendF32, "f32_blend", unsafe.Sizeof(BlendArgs{}))
	add(Norm, "norm", unsafe.Sizeof(NormArgs{}))
	add(Mix, "mix", unsafe.Sizeof(MixArgs{}))
	add(Softmax, "softmax", unsafe.Sizeof(SoftmaxArgs{}))
	add(Map, "map", unsafe.Sizeof(MapArgs{}))
	add(Rotate, "rotate", unsafe.Sizeof(RotateArgs{}))
	add(Combine, "combine", unsafe.Sizeof(CombineArgs{}))
	add(Conv, "conv", unsafe.Sizeof(ConvArgs{}))
	add(Delta, "delta", unsafe.Sizeof(DeltaArgs{}))
	add(Scan, "scan", unsafe.Sizeof(MeasureArgs{}))
	add(Burn, "burn", unsafe.Sizeof(MeasureArgs{}))
	for format, formatName := range [Formats]string{"bf16", "mxfp4", "packed", "f32"} {
		for shape, shapeName := range [Shapes]string{"one", "few", "ragged", "tile", "wide_tile"} {
			list[ProductKernel(Format(format), Shape(shape))] = Kernel{
				Name:     formatName + "_" + shapeName + "_kernel",
				Lanes:    productLanes,
				ArgBytes: unsafe.Sizeof(ProductArgs{}),
				Long:     Shape(shape) >= Tile,
			}
		}
	}
	return list
}
