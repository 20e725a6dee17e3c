package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"nightmail/internal/llm"
	"nightmail/jobs/internal/schedule"
)

const (
	// At a stop, the pass in hand gets passGrace to end, and snapshots have until saveGrace.
	passGrace = 3 * time.Second
	saveGrace = 7 * time.Second
	// replanEvery spares a fast model the cost of a plan for each token.
	replanEvery = 250 * time.Millisecond
	// An idle lane lets the machine sleep once its last reply has had time to leave, and later frees the weights.
	sleepAfter = time.Minute
	restAfter  = 5 * time.Minute
)

// errStale says that a job was cancelled, reset or removed while the worker had it.
var errStale = errors.New("the job was taken from the worker")

// lane runs one back end's queue on its model, in one goroutine.
type lane struct {
	*Worker
	backend Backend
	model   llm.Model

	backlog backlog
	// stale is closed once the backlog needs reading again.
	stale    <-chan struct{}
	open     map[int64]*attempt
	setbacks map[int64]*setback
	// batch is what the plan made at planned wants run. No job is started before calmAt.
	batch           []*attempt
	planned, calmAt time.Time

	fact      laneFact
	published time.Time

	engine, saving fault
	lastComplaint  string

	lastWork   time.Time
	rested     bool
	allowSleep func()
}

func newLane(w *Worker, backend Backend) *lane {
	log := w.store.log.With("backend", backend)
	return &lane{
		Worker: w, backend: backend, model: w.model(backend),
		open: map[int64]*attempt{}, setbacks: map[int64]*setback{}, lastWork: time.Now(),
		engine: newFault(log, "the model cannot run; its jobs are kept and will be retried", "the model runs again"),
		saving: newFault(log, "cannot save a snapshot; an interruption will cost a longer replay", "snapshots are being saved again"),
	}
}

func (l *lane) run(ctx context.Context) {
	inHand, cancel := outlive(ctx, passGrace)
	defer cancel()
	saving, cancelSaving := outlive(ctx, saveGrace)
	defer cancelSaving()

	if l.store.insist(ctx, l.introduce) != nil {
		return
	}
	for ctx.Err() == nil {
		l.refresh(ctx)
		l.setPaused(ctx, l.pauseReason())
		if l.fact.Paused != "" {
			l.parkAll(saving)
		} else if l.planned.IsZero() || time.Since(l.planned) >= replanEvery {
			l.plan(ctx)
		}
		if len(l.batch) == 0 {
			l.idle(ctx)
		} else if ctx.Err() == nil {
			l.pass(inHand, saving)
		}
	}
	l.parkAll(saving)
	l.letSleep()
}

// introduce publishes the model, keeping the speed that it had before.
func (l *lane) introduce(tx *Tx) error {
	var before laneFact
	if err := tx.fact(l.backend.fact(), &before); err != nil {
		return err
	}
	info := l.model.Info()
	l.fact = laneFact{Name: info.Name, Fingerprint: info.Fingerprint,
		Machine: schedule.Machine{Slots: max(info.MaxSequences, 1), Steerable: info.Resumable}}
	if l.backend == Local {
		l.fact.Machine.Hours = l.options.Hours
	}
	if before.Fingerprint == info.Fingerprint {
		l.fact.Machine.Speed = before.Machine.Speed
	}
	return l.publish(tx)
}

func (l *lane) publish(tx *Tx) error { return tx.setFact(l.backend.fact(), l.fact) }

// refresh reads the queue if it has changed, and lets go of the jobs that are no longer the worker's.
func (l *lane) refresh(ctx context.Context) {
	if l.stale != nil && !raised(l.stale) {
		return
	}
	stale := l.store.queueChanged.next()
	var fresh backlog
	if err := l.store.View(ctx, func(tx *Tx) (err error) { fresh, err = tx.backlog(l.backend); return err }); err != nil {
		if ctx.Err() == nil {
			l.store.disk.fail(err)
			sleep(ctx, l.store.poll, nil)
		}
		return
	}
	l.backlog, l.stale, l.planned = fresh, stale, time.Time{}
	maps.DeleteFunc(l.setbacks, func(id int64, _ *setback) bool { return fresh.jobs[id] == nil })
	for id, a := range l.open {
		if stored := fresh.jobs[id]; stored == nil || stored.epoch != a.epoch {
			l.close(a)
		} else {
			a.urgency, fresh.jobs[id] = stored.urgency, a.Job
		}
	}
}

func (l *lane) pauseReason() string {
	if l.backend != Local {
		return ""
	}
	if now := l.store.now(); l.options.Hours.Opens(now).After(now) {
		return "outside the working hours, " + l.options.Hours.Span.String()
	}
	if l.options.Pause != nil {
		return l.options.Pause()
	}
	return ""
}

func (l *lane) setPaused(ctx context.Context, reason string) {
	if reason == l.fact.Paused {
		return
	}
	if reason != "" && len(l.open) > 0 {
		l.store.log.Info("work is paused", "reason", reason)
	}
	l.fact.Paused = reason
	_ = l.store.insist(ctx, l.publish) // Fails only at a stop.
}

// plan asks the schedule what to run, and opens, parks and steers sequences to match.
func (l *lane) plan(ctx context.Context) {
	now := time.Now()
	entries := schedule.Plan(l.store.now(), l.fact.Machine, l.backlog.forPlanning(func(job *Job) (open, held bool) {
		if l.open[job.ID] != nil {
			return true, false
		}
		return false, now.Before(l.calmAt) || l.setbacks[job.ID].holds(now) || !job.direct && l.options.Client == nil
	}))
	l.planned, l.batch = now, nil
	for _, entry := range entries {
		if a := l.open[entry.ID]; a != nil && !entry.Run {
			l.setState(ctx, a, Queued)
		}
	}
	for _, entry := range entries {
		if !entry.Run || ctx.Err() != nil {
			continue
		}
		l.stayAwake()
		a := l.open[entry.ID]
		if a == nil && !time.Now().Before(l.calmAt) {
			l.makeRoom(ctx, entries)
			a = l.start(ctx, l.backlog.jobs[entry.ID])
		}
		if a != nil && l.setState(ctx, a, Running) {
			l.batch = append(l.batch, a)
			if entry.CloseThinking && a.prefillLeft <= 1 {
				a.closeThinking()
			}
		}
	}
}

// makeRoom frees a slot, if none is free, at the cost of the open job that is furthest back and not to run.
func (l *lane) makeRoom(ctx context.Context, entries []schedule.Entry) {
	for _, entry := range slices.Backward(entries) {
		if len(l.open) < l.fact.Machine.Slots {
			return
		}
		if a := l.open[entry.ID]; a != nil && !entry.Run {
			l.park(ctx, a)
		}
	}
}

// setState records whether an open job is in the passes, and reports whether it is still the worker's.
func (l *lane) setState(ctx context.Context, a *attempt, state State) bool {
	if a.State == state {
		return true
	}
	changed := *a.Job
	changed.State = state
	err := l.store.insist(ctx, func(tx *Tx) error { return tx.saveProgress(&changed) })
	if err == nil {
		a.State = state
	} else if errors.Is(err, errStale) {
		l.close(a)
	}
	return err == nil
}

// parkAll marks every job as queued before any snapshot is written, so that being killed meanwhile is not
// held against it.
func (l *lane) parkAll(ctx context.Context) {
	for _, a := range l.open {
		l.setState(ctx, a, Queued)
	}
	for _, a := range l.open {
		l.park(ctx, a)
	}
}

// park closes a queued job's sequence, and saves what it would otherwise have to replay.
func (l *lane) park(ctx context.Context, a *attempt) {
	if a.unsaved > 0 && !l.save(ctx, a, a.owner()) {
		l.requeue(ctx, a, "") // The forecast must count the replay.
	}
	l.close(a)
}

func (l *lane) close(a *attempt) {
	if a.sequence != nil {
		a.sequence.Close()
		a.sequence = nil
	}
	delete(l.open, a.ID)
	l.batch = slices.DeleteFunc(slices.Clone(l.batch), func(other *attempt) bool { return other == a })
	l.planned = time.Time{}
}

// idle waits for something to do.
func (l *lane) idle(ctx context.Context) {
	wait := 5 * l.store.poll
	if l.fact.Paused == "" && l.planned.IsZero() {
		return // The last plan fell through.
	}
	soonest := func(at time.Time) {
		if at.After(l.planned) {
			wait = min(wait, time.Until(at))
		}
	}
	if l.fact.Paused == "" {
		soonest(l.calmAt)
		for _, s := range l.setbacks {
			soonest(s.until)
		}
	}
	if time.Since(l.lastWork) >= sleepAfter {
		l.letSleep()
	}
	if !l.rested && len(l.open) == 0 && (time.Since(l.lastWork) >= restAfter || l.fact.Paused != "") {
		l.model.Rest()
		l.rested = true
	}
	sleep(ctx, wait, l.stale)
	l.planned = time.Time{}
}

func (l *lane) stayAwake() {
	l.lastWork, l.rested = time.Now(), false
	if l.allowSleep == nil && l.options.KeepAwake != nil {
		l.allowSleep = l.options.KeepAwake()
	}
}

func (l *lane) letSleep() {
	if l.allowSleep != nil {
		l.allowSleep()
		l.allowSleep = nil
	}
}
