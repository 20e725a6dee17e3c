package kernel

import (
	"slices"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"

	"nightmail/internal/compute"
)

func vectorChoices() []choice {
	var found []choice
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
		found = []choice{{"avx512", avx512}, {"avx512-short", avx512Short}}
		if cpuid.CPU.Cache.L1D < 48<<10 {
			slices.Reverse(found)
		}
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		found = append(found, choice{"avx2", avx2})
	}
	return found
}

func avx512() *Set {
	s := avx512Short()
	s.RunSteps = MaxRunSteps
	// A long run of more inputs than this leaves the weights no room in the L1 cache.
	s.Dot[compute.Packed] = s.Dot[compute.Packed][:len(s.Dot[Widened])]
	return s
}

// avx512Short is for an L1 cache of 32 KiB. A long run of six inputs and a tile is 40 KiB, and the tile would
// push the inputs out.
func avx512Short() *Set {
	s := avx512Kernels()
	s.RunSteps = MaxRunSteps / 2
	s.suitVendor()
	s.FusedRows = [Widened]int{compute.BF16: 30, compute.MXFP4: 48, compute.Packed: 24}
	s.Order = [Widened][StepCols]uint8{evensThenOdds(16), evensThenOdds(16), evensThenOdds(16)}
	s.ScaleTable = floatScaleTable()
	return s
}

func avx2() *Set {
	s := avx2Kernels()
	s.suitVendor()
	s.FusedRows = [Widened]int{compute.BF16: 16, compute.MXFP4: 7, compute.Packed: 12}
	// A vector has low nibbles in its low half and high nibbles in its high half.
	nibbles := order(func(place int) int { return place/16*16 + place/8%2*2 + place%4*4 + place/4%2 })
	s.Order = [Widened][StepCols]uint8{compute.BF16: evensThenOdds(8), compute.MXFP4: nibbles, compute.Packed: evensThenOdds(8)}
	s.ScaleTable = byteScaleTable()
	return s
}

// suitVendor picks the one-row kernels. On AMD, prefetching into the L1 cache is about 4 % faster than into the
// L2 cache; on Intel it is slower by as much or more.
func (s *Set) suitVendor() {
	if cpuid.CPU.IsVendor(cpuid.AMD) {
		for format, dot := range s.nearDot {
			s.Dot[format][0] = dot
		}
	}
}

// floatScaleTable is float32 [scale][nibble].
func floatScaleTable() []byte {
	table := make([]float32, 256*16)
	for i := range table {
		table[i] = mxfp4(byte(i%16), byte(i/16))
	}
	return Bytes(table)
}
