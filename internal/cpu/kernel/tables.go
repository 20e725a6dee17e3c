//go:build amd64 || arm64

package kernel

import "math"

//go:generate go run ./gen

// evensThenOdds is the order in which BF16 is cheapest to widen: a vector of it is shifted to give the even
// columns, and masked to give the odd ones.
func evensThenOdds(lanes int) [StepCols]uint8 {
	return order(func(place int) int { return place/(2*lanes)*2*lanes + place%lanes*2 + place/lanes%2 })
}

// byteScaleTable is BF16 for byte shuffles: [scale][low byte, high byte][nibble].
func byteScaleTable() []byte {
	table := make([]byte, 256*32)
	for scale := range 256 {
		for nibble := range 16 {
			bits := math.Float32bits(mxfp4(byte(nibble), byte(scale)))
			table[scale*32+nibble], table[scale*32+16+nibble] = byte(bits>>16), byte(bits>>24)
		}
	}
	return table
}
