package sample

import (
	"math"
	"unsafe"

	"nightmail/internal/compute/fmath"
)

// What is done for every logit is done fast here, because a GPU waits meanwhile.

const blockLogits = 16

// likeliest returns the first of the greatest logits, and whether all are finite.
func likeliest(logits []float32) (best int, finite bool) {
	greatest := float32(math.Inf(-1))
	for first := 0; first < len(logits); first += blockLogits {
		block := logits[first:min(first+blockLogits, len(logits))]
		if len(block) == blockLogits && greatest > 0 && within((*[blockLogits]float32)(block), greatest) {
			continue
		}
		for i, logit := range block {
			if logit-logit != 0 {
				return 0, false
			}
			if logit > greatest {
				best, greatest = first+i, logit
			}
		}
	}
	return best, true
}

// within says that no magnitude exceeds a positive limit. It takes two at a time as integers, and adds to each
// just enough that one above the limit carries into its sign.
func within(block *[blockLogits]float32, limit float32) bool {
	const magnitudes, both = 0x7fffffff_7fffffff, 0x00000001_00000001
	room, p := magnitudes-uint64(math.Float32bits(limit))*both, (*[blockLogits / 2]uint64)(unsafe.Pointer(block))
	sums := (p[0]&magnitudes + room) | (p[1]&magnitudes + room) | (p[2]&magnitudes + room) | (p[3]&magnitudes + room) |
		(p[4]&magnitudes + room) | (p[5]&magnitudes + room) | (p[6]&magnitudes + room) | (p[7]&magnitudes + room)
	return sums&^magnitudes == 0
}

const mostFall, stepsPerUnit = 80, 16

// falloff tabulates exp(−x).
type falloff [mostFall*stepsPerUnit + 1]float32

func newFalloff() *falloff {
	f := new(falloff)
	for i := range f {
		f[i] = fmath.Exp(-float32(i) / stepsPerUnit)
	}
	return f
}

// at returns exp(−x) for x from 0, levelling off at mostFall. As in fmath, the conversions keep any compiler
// from fusing a product, so that every machine gives the same bits.
func (f *falloff) at(x float32) float32 {
	if x >= mostFall {
		return f[len(f)-1]
	}
	step := int(x * stepsPerUnit)
	r := float32(float32(step)/stepsPerUnit) - x
	square := float32(r * r)
	return f[step] * (1 + r + float32(square*(0.5+float32(r*(1.0/6))+float32(square*(1.0/24)))))
}
