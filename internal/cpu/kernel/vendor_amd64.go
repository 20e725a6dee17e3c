package kernel

import "encoding/binary"

// vendorWord returns the first four letters of the processor's vendor.
func vendorWord() uint32

// suitVendor picks the one-row kernels. On AMD, prefetching into the L1 cache is about 4 % faster than into the
// L2 cache; on Intel it is slower by as much or more.
func (s *Set) suitVendor() {
	if vendorWord() == binary.LittleEndian.Uint32([]byte("AuthenticAMD")) {
		for format, dot := range s.nearDot {
			s.Dot[format][0] = dot
		}
	}
}
