package kernel

import (
	"golang.org/x/sys/cpu"

	"nightmail/internal/compute"
)

func vectorChoices() []choice {
	var found []choice
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
		found = append(found, choice{"avx512", avx512})
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		found = append(found, choice{"avx2", avx2})
	}
	return found
}

func avx512() *Set {
	s := avx512Kernels()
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

// floatScaleTable is float32 [scale][nibble].
func floatScaleTable() []byte {
	table := make([]float32, 256*16)
	for i := range table {
		table[i] = mxfp4(byte(i%16), byte(i/16))
	}
	return Bytes(table)
}
