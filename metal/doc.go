// Package metal runs the model's operations on the GPU of an Apple silicon Mac, under macOS 13 or later.
//
// It has not yet run on Apple hardware. On a Mac, this runs the conformance suite and the goldens on the GPU:
//
//	go test -tags gpu ./metal
package metal
