package vision

import (
	"image"
	"image/color"
	"math"
)

// filterBits is the precision of Pillow's fixed-point weights, which the reference resizes with.
const filterBits = 22

type pixelReader func(x, y int) color.NRGBA

func resizeNearest(at pixelReader, from, to image.Point) *image.NRGBA {
	out := image.NewNRGBA(image.Rectangle{Max: to})
	for y := range to.Y {
		for x := range to.X {
			out.SetNRGBA(x, y, at((2*x+1)*from.X/(2*to.X), (2*y+1)*from.Y/(2*to.Y)))
		}
	}
	return out
}

// resizeBicubic filters premultiplied bytes horizontally, then vertically, rounding after each pass.
func resizeBicubic(at pixelReader, from, to image.Point) *image.NRGBA {
	across := filters(from.X, to.X)
	line, narrow := make([]uint8, 4*from.X), make([]uint8, 4*to.X*from.Y)
	for y := range from.Y {
		for x := range from.X {
			c := at(x, y)
			scale := func(v uint8) uint8 { return uint8((int(v)*int(c.A) + 127) / 255) }
			copy(line[4*x:], []uint8{scale(c.R), scale(c.G), scale(c.B), c.A})
		}
		for x, f := range across {
			f.apply(narrow[4*(y*to.X+x):], line, 4)
		}
	}
	out := image.NewNRGBA(image.Rectangle{Max: to})
	for y, f := range filters(from.Y, to.Y) {
		for x := range to.X {
			pixel := out.Pix[out.PixOffset(x, y):][:4]
			f.apply(pixel, narrow[4*x:], 4*to.X)
			for i := 0; i < 3 && pixel[3] != 0; i++ {
				pixel[i] = uint8(min(255, 255*int(pixel[i])/int(pixel[3])))
			}
		}
	}
	return out
}

// filter makes one output pixel from the inputs from first on.
type filter struct {
	first   int
	weights []int
}

// apply reads pixels of four bytes that lie stride bytes apart.
func (f filter) apply(dst, src []uint8, stride int) {
	for channel := range 4 {
		sum := 1 << (filterBits - 1)
		for i, weight := range f.weights {
			sum += weight * int(src[(f.first+i)*stride+channel])
		}
		dst[channel] = uint8(min(max(sum>>filterBits, 0), 255))
	}
}

func filters(in, out int) []filter {
	ratio := float64(in) / float64(out)
	width := max(ratio, 1)
	all := make([]filter, out)
	for x := range all {
		centre := float64((float64(x) + 0.5) * ratio)
		first, end := max(0, int(centre-2*width+0.5)), min(in, int(centre+2*width+0.5))
		exact, total := make([]float64, end-first), 0.0
		for i := range exact {
			exact[i] = cubic((float64(first+i) + 0.5 - centre) / width)
			total += exact[i]
		}
		all[x].first = first
		for _, weight := range exact {
			all[x].weights = append(all[x].weights, int(math.Round(weight/total*(1<<filterBits))))
		}
	}
	return all
}

// cubic is Keys's kernel with a = −0.5.
func cubic(t float64) float64 {
	switch t = math.Abs(t); {
	case t < 1:
		return (1.5*t-2.5)*t*t + 1
	case t < 2:
		return ((-0.5*t+2.5)*t-4)*t + 2
	}
	return 0
}
