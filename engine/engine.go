// Package engine runs Kimi K3 from its released weights, with the experts streamed from disk.
//
// On one back end a sequence's logits are the same bits however they were computed: alone or in a batch, by
// prefill or token by token, with any threads, memory or drives, straight through or resumed.
package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime/debug"
	"sync/atomic"

	"nightmail/engine/internal/decode"
	"nightmail/engine/internal/plan"
	"nightmail/expertstore"
	"nightmail/internal/chat"
	"nightmail/internal/compute"
	"nightmail/internal/cpu"
	"nightmail/internal/llm"
	"nightmail/internal/tokenizer"
)

// DefaultImageTokens lets an image keep about 1.6 megapixels: a page of print stays legible.
const DefaultImageTokens = 2048

// Options are the settings of Open. Only Dirs is required.
type Options struct {
	// Dirs holds the model, a folder for each drive.
	Dirs []string
	// Memory bounds the whole process, in bytes. Zero takes what the machine can spare.
	Memory int64
	// Sequences is how many may be open at once, and ContextTokens how long each may grow. The memory plan
	// chooses what is zero.
	Sequences, ContextTokens int
	// ImageTokens caps an image, which is scaled down to fit. Zero is DefaultImageTokens; below zero the
	// model takes no images.
	ImageTokens int
	// OpenDevice opens the back end, at first and again after Rest or a device's failure. Nil uses the CPU.
	OpenDevice func() (compute.Device, error)
	// OpenSpareDevice, if set, is used when that back end's card is too small for the model.
	OpenSpareDevice func() (compute.Device, error)
	// Loading, if set, is told the bytes loaded so far and in all.
	Loading func(done, total int64)
	Store   expertstore.Options
	Logger  *slog.Logger
}

// Engine is a model on this machine. It implements llm.Model.
type Engine struct {
	opts       Options
	checkpoint *decode.Checkpoint
	info       llm.Info
	// tokenizer and format are nil if the model has no tokenizer files.
	tokenizer *tokenizer.Tokenizer
	format    *chat.Format

	device   compute.Device
	plan     plan.Plan
	planText atomic.Pointer[string]
	runner   *decode.Runner

	stepping []*decode.Sequence
	progress []llm.Progress
}

// Open validates the whole model and plans the memory. The weights are read by Load or the first Start.
func Open(opts Options) (*Engine, error) {
	opts.setDefaults()
	checkpoint, err := decode.OpenCheckpoint(opts.Dirs, opts.Store, opts.ImageTokens)
	if err != nil {
		return nil, err
	}
	e := &Engine{opts: opts, checkpoint: checkpoint}
	if err = e.openTokenizer(); err == nil {
		err = e.openDevice()
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	// A later plan, for another device, must keep what callers have been told.
	e.opts.Sequences, e.opts.ContextTokens = e.plan.Sequences, e.plan.Context
	e.info.MaxSequences, e.info.ContextTokens = e.plan.Sequences, e.plan.Context
	e.info.Name, e.info.Resumable = checkpoint.Language.Name(), true
	return e, nil
}

func (o *Options) setDefaults() {
	if o.ImageTokens == 0 {
		o.ImageTokens = DefaultImageTokens
	}
	if o.OpenDevice == nil {
		o.OpenDevice = func() (compute.Device, error) { return cpu.New(cpu.Options{}) }
	}
	if o.Loading == nil {
		o.Loading = func(_, _ int64) {}
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Store.Logger == nil {
		o.Store.Logger = o.Logger
	}
}

func (e *Engine) openTokenizer() error {
	store := e.checkpoint.Store
	t, err := tokenizer.Load(store.ReadFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if vocabulary := e.checkpoint.Language.Vocabulary; t.Size() > vocabulary {
		return fmt.Errorf("the tokenizer has %d tokens but the model only %d: tiktoken.model belongs to another model", t.Size(), vocabulary)
	}
	identity := fmt.Appendln(nil, store.Fingerprint(), t.Digest(), e.opts.ImageTokens)
	e.info.Fingerprint = fmt.Sprintf("k3-%.16x", sha256.Sum256(identity))
	e.tokenizer = t
	e.format, err = chat.New(t, e.info.Fingerprint)
	return err
}

func (e *Engine) openDevice() error {
	err := e.planOn(e.opts.OpenDevice)
	if small, ok := errors.AsType[*plan.TooSmallError](err); ok && small.OnCard && e.opts.OpenSpareDevice != nil {
		e.opts.Logger.Warn("passing over the GPU", "reason", err)
		return e.planOn(e.opts.OpenSpareDevice)
	}
	return err
}

func (e *Engine) planOn(open func() (compute.Device, error)) error {
	device, err := open()
	if err != nil {
		return err
	}
	limits, err := decode.Limits(device, e.opts.Memory)
	if err == nil {
		limits.Sequences, limits.Context = e.opts.Sequences, e.opts.ContextTokens
		e.plan, err = plan.Divide(e.checkpoint.Needs(limits.Sequences), limits)
	}
	if err != nil {
		return errors.Join(err, device.Close())
	}
	text := device.Info().Name + "; " + e.plan.String()
	e.device = device
	e.planText.Store(&text)
	return nil
}

// Info describes the model.
func (e *Engine) Info() llm.Info { return e.info }

// Plan says, for people, which back end runs the model and where the memory goes. Any goroutine may call it.
func (e *Engine) Plan() string { return *e.planText.Load() }

// Sees reports whether prompts may hold images.
func (e *Engine) Sees() bool { return e.checkpoint.Blind == nil }

// Stats reports the reading so far. Any goroutine may call it.
func (e *Engine) Stats() expertstore.Stats { return e.checkpoint.Store.Stats() }

// Load reads the weights that stay in memory, unless they are there already.
func (e *Engine) Load(ctx context.Context) (err error) {
	if e.runner != nil {
		return nil
	}
	if e.device == nil {
		if err := e.openDevice(); err != nil {
			return err
		}
	}
	if e.runner, err = decode.Load(ctx, e.checkpoint, e.plan, e.device, e.opts.Loading); err != nil {
		e.unload()
	}
	return err
}

// Rest gives the weights' memory back if no sequence is open.
func (e *Engine) Rest() {
	if e.runner != nil && e.runner.Idle() {
		e.unload()
		debug.FreeOSMemory()
	}
}

func (e *Engine) unload() {
	if e.runner != nil {
		e.runner.Close()
	}
	if e.device != nil {
		if err := e.device.Close(); err != nil {
			e.opts.Logger.Debug("closing the back end", "error", err)
		}
	}
	e.runner, e.device = nil, nil
}

// Close closes all sequences and frees everything.
func (e *Engine) Close() error {
	e.unload()
	return e.checkpoint.Store.Close()
}
