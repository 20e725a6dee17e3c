package kernel

import "nightmail/internal/compute"

func vectorChoices() []choice { return []choice{{"neon", neon}} }

func neon() *Set {
	s := neonKernels()
	s.FusedRows = [Widened]int{compute.BF16: 18, compute.MXFP4: 8, compute.Packed: 16}
	// The low nibbles make four vectors, and then the high nibbles do.
	nibbles := order(func(place int) int { return place/16 + place/8%2*16 + place/4%2*2 + place%4*4 })
	s.Order = [Widened][StepCols]uint8{compute.BF16: evensThenOdds(4), compute.MXFP4: nibbles, compute.Packed: evensThenOdds(4)}
	s.ScaleTable = byteScaleTable()
	return s
}
