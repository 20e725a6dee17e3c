package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// spinTime covers the gap between two operations, and is about what parking and waking would cost.
	spinTime = 250 * time.Microsecond
	// spareProcs is how many goroutines can run, or sit in a system call, beside the workers.
	spareProcs = 16
)

// usableCores is read once because newPool changes GOMAXPROCS.
var usableCores = sync.OnceValue(func() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) })

// Cores returns the number of cores that the process may use, given its affinity, its cgroup's limit and the
// GOMAXPROCS variable.
func Cores() int { return usableCores() }

// job is work in independent tasks. Which worker runs a task has no effect on its result.
type job interface {
	run(w *worker, task int)
}

// pool shares out the tasks of one job at a time. Workers claim them one by one, so a slow or descheduled
// core holds up no more than the task it has.
type pool struct {
	// workers[0] belongs to the goroutine that calls run.
	workers []*worker
	job     job
	tasks   int
	sleep   []sleeper
	closed  atomic.Bool
	exited  sync.WaitGroup

	_          cacheLine
	unclaimed  atomic.Int64
	_          cacheLine
	unfinished atomic.Int64
	_          cacheLine
}

type cacheLine [128]byte

func newPool(workers []*worker) *pool {
	if want := min(len(workers), Cores()) + spareProcs; runtime.GOMAXPROCS(0) < want {
		runtime.GOMAXPROCS(want)
	}
	p := &pool{workers: workers, sleep: make([]sleeper, len(workers))}
	for i := range workers {
		p.sleep[i].bell = make(chan struct{}, 1)
		// Spinning on more threads than cores would only keep the busy ones waiting.
		if len(workers) <= Cores() {
			p.sleep[i].spin = spinTime
		}
		if i > 0 {
			p.exited.Go(func() { p.serve(i) })
		}
	}
	return p
}

// run returns when all tasks are done.
func (p *pool) run(j job, tasks int) {
	if tasks <= 1 || len(p.workers) == 1 {
		for task := range tasks {
			j.run(p.workers[0], task)
		}
		return
	}
	p.job, p.tasks = j, tasks
	p.unfinished.Store(int64(tasks))
	p.unclaimed.Store(int64(tasks))
	for i := 1; i < min(tasks, len(p.workers)); i++ {
		p.sleep[i].wake()
	}
	p.work(0)
	p.sleep[0].until(func() bool { return p.unfinished.Load() == 0 })
}

func (p *pool) serve(i int) {
	for !p.closed.Load() {
		p.work(i)
		p.sleep[i].until(func() bool { return p.unclaimed.Load() > 0 || p.closed.Load() })
	}
}

func (p *pool) work(i int) {
	// The job cannot end while a claimed task is unfinished, so it is safe to read after the claim.
	for left := p.unclaimed.Add(-1); left >= 0; left = p.unclaimed.Add(-1) {
		p.job.run(p.workers[i], p.tasks-1-int(left))
		if p.unfinished.Add(-1) == 0 {
			p.sleep[0].wake()
		}
	}
}

func (p *pool) close() {
	p.closed.Store(true)
	for i := range p.sleep {
		p.sleep[i].wake()
	}
	p.exited.Wait()
}

// sleeper lets one goroutine wait for a condition, by spinning briefly and then parking.
type sleeper struct {
	spin   time.Duration
	parked atomic.Bool
	bell   chan struct{}
}

func (s *sleeper) until(ready func() bool) {
	for start := time.Now(); !ready(); {
		if time.Since(start) < s.spin {
			continue
		}
		s.parked.Store(true)
		// Whoever clears the flag first decides whether the bell rings.
		if !ready() || !s.parked.Swap(false) {
			<-s.bell
		}
		start = time.Now()
	}
}

// wake is called after the condition has become true.
func (s *sleeper) wake() {
	if s.parked.Load() && s.parked.Swap(false) {
		s.bell <- struct{}{}
	}
}
