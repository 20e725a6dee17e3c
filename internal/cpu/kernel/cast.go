package kernel

import "unsafe"

// Floats views aligned bytes as floats.
func Floats(b []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/floatBytes)
}

// Bytes views floats as bytes.
func Bytes(f []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(f))), len(f)*floatBytes)
}

// Distance returns how many bytes after from's start to's start lies, for use as a prefetch offset.
func Distance(from, to []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(to))) - uintptr(unsafe.Pointer(unsafe.SliceData(from))))
}
