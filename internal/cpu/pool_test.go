package cpu

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestEveryTaskRunsOnce(t *testing.T) {
	for _, threads := range []int{1, 2, 7, 64} {
		pool := newDevice(t, "go", threads).pool
		for round := range 1000 {
			if round%250 == 0 {
				time.Sleep(10 * spinTime) // lets the workers park
			}
			runs := make([]int, round%23)
			pool.run(jobFunc(func(task int) { runs[task]++ }), len(runs))
			for task, n := range runs {
				if n != 1 {
					t.Fatalf("on %d threads, task %d of %d ran %d times", threads, task, len(runs), n)
				}
			}
		}
	}
}

func TestAllWorkersTakePart(t *testing.T) {
	const threads = 5
	var together sync.WaitGroup
	together.Add(threads)
	newDevice(t, "go", threads).pool.run(jobFunc(func(int) {
		together.Done()
		together.Wait()
	}), threads)
}

func TestAStalledWorkerHoldsUpOnlyItsTask(t *testing.T) {
	const tasks = 100
	var others sync.WaitGroup
	others.Add(tasks - 1)
	newDevice(t, "go", 2).pool.run(jobFunc(func(task int) {
		if task == 0 {
			others.Wait()
		} else {
			others.Done()
		}
	}), tasks)
}

func TestIdleWorkersPark(t *testing.T) {
	pool := newDevice(t, "go", 2).pool
	pool.run(jobFunc(func(int) {}), 8)
	for deadline := time.Now().Add(time.Minute); !pool.sleep[1].parked.Load(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the worker still spins")
		}
	}
}

func TestOtherGoroutinesHaveRoom(t *testing.T) {
	first, second := newDevice(t, "go", 0), newDevice(t, "go", 0)
	if first.Threads() != Cores() || second.Threads() != Cores() || runtime.GOMAXPROCS(0) <= Cores() {
		t.Errorf("%d, then %d threads on %d cores, with GOMAXPROCS %d", first.Threads(), second.Threads(), Cores(), runtime.GOMAXPROCS(0))
	}
}
