package expertstore

import (
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"nightmail/expertstore/internal/layout"
)

// BenchmarkChecking reads a layer's 16 experts from the drive of the temporary folder, with and without checksums
// in turn. Both read the same file, since a layout of one drive has the shard's own bytes.
func BenchmarkChecking(b *testing.B) {
	const experts = 32
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.NumCPU() + 4)) // as the engine does
	site, file := &site{dirs: []string{b.TempDir()}}, layout.File{Name: "layer", Size: experts * expertBytes}
	manifest, err := layout.Plan([]layout.File{file}, make([]layout.Drive, 1), []float64{1}, 1)
	check(b, err)
	l := layout.New(manifest, site.dirs)
	checked, plain := l.Shard(file.Name), newPlainFile(file.Size)
	plain.add(0, filepath.Join(l.Folder(0), file.Name+".part"))
	check(b, l.Mend())
	check(b, checked.Prepare())
	content := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for offset := int64(0); offset < file.Size; offset += int64(len(content)) {
		check(b, checked.Write(content[:min(int64(len(content)), file.Size-offset)], offset))
	}
	check(b, checked.Sync())

	s, err := newStore(site, nil)
	check(b, err)
	b.Cleanup(func() { s.Close() })
	source := newSource(b, s, 17<<20, simChosen, simChosen)
	clear(source.memory)
	var wall, core [2]time.Duration
	for b.Loop() {
		for _, i := range rand.Perm(2) {
			tensor := Tensor{Size: file.Size, shard: &shard{size: file.Size, storage: []storage{plain, checked}[i]}}
			start, used := time.Now(), coreTime(b)
			var leases []*Lease
			for _, expert := range rand.Perm(experts)[:simChosen] {
				leases = append(leases, source.Prefetch(s.Block(Extent{tensor, int64(expert) * expertBytes, expertBytes}), once))
			}
			for _, lease := range leases {
				check(b, lease.Wait(b.Context()))
				lease.Release()
			}
			wall[i], core[i] = wall[i]+time.Since(start), core[i]+coreTime(b)-used
		}
	}
	gigabytes := float64(b.N) * simChosen * expertBytes / 1e9
	b.ReportMetric(gigabytes/wall[0].Seconds(), "plain-GB/s")
	b.ReportMetric(100*(wall[1].Seconds()/wall[0].Seconds()-1), "%-more-time")
	b.ReportMetric(1e3*(core[1]-core[0]).Seconds()/gigabytes, "more-core-ms/GB")
}

func coreTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
