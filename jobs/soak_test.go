package jobs

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"testing"
	"testing/synctest"

	"nightmail/internal/llm/llmtest"
)

type footprint struct{ heapKiB, goroutines, files int }

func measureFootprint(t *testing.T) footprint {
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	files, err := os.ReadDir("/dev/fd")
	must(t, err)
	return footprint{int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), len(files)}
}

// The test is not parallel, so that the process's footprint is its own.
func TestThousandJobsLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOffice(t, t.TempDir())
		model := &llmtest.Model{MaxSequences: 4, Script: script}
		worker, _ := o.serve(WorkerOptions{Local: model, SnapshotBudget: 1 << 10})
		soak := func(jobs int) footprint {
			for range jobs / 5 {
				o.update(func(tx *Tx) (err error) {
					for i := 0; i < 4 && err == nil; i++ {
						var id int64
						if id, err = ask(tx, Spec{From: fmt.Sprint(i)}, "1 1"); i == 3 && err == nil {
							err = tx.Cancel(id)
						}
					}
					return err
				})
				_, err := worker.Generate(t.Context(), Spec{}, request("1 1"), nil)
				must(t, err)
				synctest.Wait()
			}
			if stats := model.Stats(); len(o.sent) != jobs*3/5 || stats.Open != 0 {
				t.Fatalf("sent %d, %d sequences open", len(o.sent), stats.Open)
			}
			o.mu.Lock()
			o.sent, o.filed = nil, nil
			o.logged = bytes.Buffer{}
			o.mu.Unlock()
			model.ResetStats()
			return measureFootprint(t)
		}
		before, after := soak(100), soak(1000)
		t.Logf("after 100 jobs %+v; after 1,000 more %+v", before, after)
		// Up to three more readers may have connected meanwhile, with two files each.
		if after.heapKiB > before.heapKiB+100 || after.goroutines > before.goroutines || after.files > before.files+6 {
			t.Errorf("grew from %+v to %+v", before, after)
		}
	})
}
