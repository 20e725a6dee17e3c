package gpu

import (
	"errors"

	"nightmail/internal/gpu/kernels"
)

// ErrNoDriver means that the machine is not set up for this kind of GPU, which is no fault.
var ErrNoDriver = errors.New("no driver is installed")

// Driver is all that differs between one maker's GPUs and another's: memory, and a queue of kernel launches
// that run in order. All its other methods, and those of its buffers, are called between Begin and End.
type Driver interface {
	// Begin readies the calling goroutine for one operation, and End undoes that.
	Begin()
	End()

	// Alloc returns zeroed memory for the GPU alone.
	Alloc(bytes int) (Buffer, error)
	// AllocHost returns page-aligned memory that both the host and the GPU can use.
	AllocHost(bytes int) (Buffer, error)
	// Keep copies data to the card until Close.
	Keep(data []byte) (kernels.Address, error)
	// Send queues a copy to the card, in order with the launches.
	Send(to kernels.Address, data []byte) error
	// Borrow makes data, which lies in memory from AllocHost, readable by the launches before the next Return.
	Borrow(data []byte) (kernels.Address, error)
	Return() error

	// Launch queues items rows of groups groups. It copies args.
	Launch(kernel kernels.ID, groups, items int, args []byte) error
	// Mark starts everything queued and names the point after it.
	Mark() (Mark, error)
	// Reached says whether everything before a mark is done, and Await waits for that.
	Reached(Mark) (bool, error)
	Await(Mark) error

	// Close frees what the driver holds, once all buffers have been freed.
	Close() error
}

// Mark is a point in a driver's queue. Later points are greater, and zero is before everything.
type Mark uint64

// Buffer is memory from a Driver.
type Buffer interface {
	// Use returns the address for the launches of the current operation.
	Use() kernels.Address
	// Bytes is for buffers from AllocHost.
	Bytes() []byte
	// Free is called once no launch needs the buffer.
	Free()
}

// Properties describe a Driver's GPU.
type Properties struct {
	// Backend is "cuda" or "metal", and Model the GPU's name.
	Backend, Model string
	// Numerics names whatever, besides the kernels, may change the bits of a result.
	Numerics string
	// OwnBytes is the card's memory for Alloc and Keep, or zero if the GPU works in the host's.
	OwnBytes int64
	// HostBytes is the host memory that the driver takes, and MaxHostBytes is compute.Info's.
	HostBytes, MaxHostBytes int64
	// FlushesSubnormals is compute.Info's too.
	FlushesSubnormals bool
	// BorrowBytes is how much is best borrowed between two Returns, or zero if borrowing copies nothing.
	BorrowBytes int
	// VectorAlign is the alignment in bytes that the prelude's widest load needs.
	VectorAlign int
	// WideTiles says that a thread has the 200 registers that kernels.WideTile wants.
	WideTiles bool
	Sizes
}

// Sizes let tests reach, with small inputs, what only large ones would. Zero chooses the usual size.
type Sizes struct {
	// ScratchBytes and MailboxBytes are the Device's own buffers.
	ScratchBytes, MailboxBytes int
	// TileOutputs is the least work that keeps a GPU busy when cut into tiles.
	TileOutputs int
}
