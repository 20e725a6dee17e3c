package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"nightmail/internal/llm"
)

// ErrCancelled is Generate's error when someone else cancels its job, or the worker stops.
var ErrCancelled = errors.New("the job was cancelled")

// Generate runs a request as a job in the queue, and waits for its output. The request is run as it is: it gets
// no seed, and its thought is not closed for length. Ending the context cancels the job, and so does a restart.
//
// watch, if set, is given the tokens as they come, in the caller's goroutine; a slow one delays nobody else.
// An error from the model is returned as it is.
func (w *Worker) Generate(ctx context.Context, spec Spec, request llm.Request, watch func([]llm.Token)) (llm.Output, error) {
	model := w.model(cmp.Or(spec.Backend, Local))
	if model == nil {
		return llm.Output{}, fmt.Errorf("%w: no %s model is configured", llm.ErrInvalidRequest, cmp.Or(spec.Backend, Local))
	}
	var err error
	if spec.PromptTokens, err = model.CountTokens(request); err != nil {
		return llm.Output{}, err
	}
	spec.Effort, spec.MaxTokens = request.Effort, request.MaxTokens
	select {
	case <-w.recovered:
	case <-w.stopped:
		return llm.Output{}, ErrCancelled
	case <-ctx.Done():
		return llm.Output{}, ctx.Err()
	}

	c := &call{request: request, news: make(chan struct{}, 1)}
	defer w.calls.remove(c)
	changed := w.store.queueChanged.next()
	err = w.store.Update(ctx, func(tx *Tx) (err error) {
		if c.job, err = tx.addJob(spec, true); err == nil {
			w.calls.add(c)
		}
		return err
	})
	if err != nil {
		return llm.Output{}, err
	}
	defer w.hangUp(ctx, c)
	return w.await(ctx, c, changed, watch)
}

func (w *Worker) await(ctx context.Context, c *call, changed <-chan struct{}, watch func([]llm.Token)) (llm.Output, error) {
	for {
		select {
		case <-ctx.Done():
			return llm.Output{}, ctx.Err()
		case <-w.stopped:
			c.end(llm.Output{}, ErrCancelled)
		case <-changed:
			changed = w.store.queueChanged.next()
			var job Job
			err := w.store.View(ctx, func(tx *Tx) (err error) { job, err = tx.Job(c.job); return err })
			if errors.Is(err, ErrNoJob) || job.State == Cancelled {
				c.end(llm.Output{}, ErrCancelled)
			}
		case <-c.news:
		}
		tokens, result := c.take()
		if watch != nil && len(tokens) > 0 {
			watch(tokens)
		}
		if result != nil {
			return result.output, result.err
		}
	}
}

// hangUp cancels a call's job unless it has ended. Should that fail, the job runs to its end unheard.
func (w *Worker) hangUp(ctx context.Context, c *call) {
	if _, result := c.take(); result != nil && !errors.Is(result.err, ErrCancelled) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = w.store.Update(ctx, func(tx *Tx) error { return tx.Cancel(c.job) })
}

// call carries a job's output from the lane to whoever waits for it.
type call struct {
	job     int64
	request llm.Request
	news    chan struct{}

	mu     sync.Mutex
	tokens []llm.Token
	result *result
}

type result struct {
	output llm.Output
	err    error
}

func (c *call) push(tokens []llm.Token) { c.tell(func() { c.tokens = append(c.tokens, tokens...) }) }

func (c *call) end(output llm.Output, err error) {
	c.tell(func() { c.result = cmp.Or(c.result, &result{output, err}) })
}

func (c *call) tell(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	select {
	case c.news <- struct{}{}:
	default:
	}
}

func (c *call) take() (tokens []llm.Token, _ *result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	tokens, c.tokens = c.tokens, nil
	return tokens, c.result
}

// calls are those in progress, by job.
type calls struct{ byJob sync.Map }

func (all *calls) add(c *call)    { all.byJob.Store(c.job, c) }
func (all *calls) remove(c *call) { all.byJob.CompareAndDelete(c.job, c) }

func (all *calls) get(job int64) *call {
	value, _ := all.byJob.Load(job)
	c, _ := value.(*call)
	return c
}
