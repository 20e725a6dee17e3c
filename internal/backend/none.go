//go:build !darwin && (!linux || nocuda)

package backend

// builtIn is empty. Such a build loads no library, so it is static.
func builtIn() gpuBackend { return gpuBackend{} }
