package disk

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func openDirect(path string) (int, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	// A file system that refuses these is read through the cache.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_NOCACHE, 1)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_RDAHEAD, 0)
	return fd, nil
}

func readVector(fd int, v *Vector, offset int64) (int, error) {
	if len(v.Buffers) == 1 {
		return unix.Pread(fd, v.Buffers[0], offset)
	}
	return unix.Preadv(fd, v.Buffers, offset)
}

func dropCache(int, int64, int64) {}

func preferLargePages([]byte) {}

// PunchHole gives a range's space back to the file system.
func PunchHole(f *os.File, offset, length int64) error {
	// This is fpunchhole_t. FcntlInt takes its address as a number, so it must not move.
	hole := &struct {
		flags, reserved uint32
		offset, length  int64
	}{offset: offset, length: length}
	var pinner runtime.Pinner
	pinner.Pin(hole)
	defer pinner.Unpin()
	_, err := unix.FcntlInt(f.Fd(), unix.F_PUNCHHOLE, int(uintptr(unsafe.Pointer(hole))))
	return err
}
