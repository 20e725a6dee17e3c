// Package cuda runs the GPU kernels on an NVIDIA card under Linux. It needs the driver alone, and no toolkit.
package cuda
