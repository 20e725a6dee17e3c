package cpu

import "golang.org/x/sys/unix"

// adviseHugePages asks for 2 MiB pages, which spare a stream of weights most of its TLB misses.
func adviseHugePages(mapping []byte) {
	if len(mapping) >= 4<<20 {
		_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // small pages work too
	}
}
