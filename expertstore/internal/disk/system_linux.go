package disk

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func openDirect(path string) (int, error) {
	return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_DIRECT, 0)
}

// readVector is unix.Preadv without its allocation.
func readVector(fd int, v *Vector, offset int64) (int, error) {
	v.system = v.system[:0]
	for _, buffer := range v.Buffers {
		v.system = append(v.system, unix.Iovec{Base: &buffer[0], Len: uint64(len(buffer))})
	}
	n, _, errno := unix.Syscall6(unix.SYS_PREADV,
		uintptr(fd), uintptr(unsafe.Pointer(&v.system[0])), uintptr(len(v.system)), uintptr(offset), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func dropCache(fd int, offset, length int64) {
	_ = unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED) // only advice
}

// preferLargePages lets the kernel pin a read's memory in a few steps, and send it as a few requests.
func preferLargePages(memory []byte) {
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only advice
}

// PunchHole gives a range's space back to the file system.
func PunchHole(f *os.File, offset, length int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
