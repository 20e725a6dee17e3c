package extract

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"syscall"
	"time"

	"nightmail/internal/bytesize"
)

// childVariable holds a child's request. A program that finds it set is that child.
const childVariable = "NIGHTMAIL_EXTRACT"

// Exit statuses of a child that ends itself.
const (
	exitMemory = 71
	exitTime   = 72
)

// caps bound a child. The wall clock is left to the caller's context.
type caps struct {
	// CPU is for the whole file, and PageCPU for opening a PDF and for each of its pages.
	CPU, PageCPU time.Duration
	MemoryBytes  uint64
}

// capsFor leaves a PDF time for twenty scanned pages.
func capsFor(f format) caps {
	c := caps{CPU: 10 * time.Second, MemoryBytes: 1 << 30}
	switch f {
	case formatShortPDF:
		c.CPU, c.PageCPU = 4*time.Second, 2*time.Second
	case formatPDF:
		c.CPU, c.PageCPU = 40*time.Second, 4*time.Second
	}
	return c
}

type request struct {
	Format  format
	Size    int
	Options Options
	Caps    caps
}

type response struct {
	Content Content
	Skipped string
}

// init takes a child over before main, so that every binary that links this package, a test's too, can be one.
func init() {
	if encoded := os.Getenv(childVariable); encoded != "" {
		if err := serve(encoded, os.Stdin, os.Stdout); err != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

var (
	errTooSlow   = errors.New("it took too long to read")
	errOutOfTime = errors.New("the mail's attachments together took too long to read")
)

func readInChild(ctx context.Context, f format, data []byte, options Options) (Content, error) {
	r := request{Format: f, Size: len(data), Options: options, Caps: capsFor(f)}
	budget := cmp.Or(options.Budget, &Budget{Left: time.Hour})
	if r.Caps.CPU = min(r.Caps.CPU, budget.Left); budget.Left <= 0 {
		return Content{}, errOutOfTime
	}
	content, err := r.run(ctx, data, budget)
	if errors.Is(err, errTooSlow) && (budget.Left <= 0 || ctx.Err() != nil) {
		return Content{}, errOutOfTime
	}
	return content, err
}

func readPDFInChild(ctx context.Context, data []byte, options Options) (Content, error) {
	// No reader opens a PDF without its trailer, which is what one that was cut off lacks.
	if !bytes.Contains(data, []byte("/Root")) {
		return Content{}, errDamaged
	}
	// Compiling PDFium takes seconds, more than interpreting it does for a few pages of text.
	if content, err := readInChild(ctx, formatShortPDF, data, options); !errors.Is(err, errTooSlow) {
		return content, err
	}
	return readInChild(ctx, formatPDF, data, options)
}

func (r request) run(ctx context.Context, data []byte, budget *Budget) (Content, error) {
	encoded, err := json.Marshal(r)
	if err != nil {
		return Content{}, err
	}
	child := exec.CommandContext(ctx, executable())
	// The parent's environment holds passwords.
	child.Env = []string{childVariable + "=" + string(encoded), "GOMAXPROCS=2"}
	child.Dir = "/"
	child.Stdin = bytes.NewReader(data)
	output, err := child.Output()
	var used time.Duration
	if state := child.ProcessState; state != nil {
		used = state.UserTime() + state.SystemTime()
	}
	budget.Left -= used
	var result response
	switch {
	case err == nil && gob.NewDecoder(bytes.NewReader(output)).Decode(&result) == nil:
	case ctx.Err() != nil:
		return Content{}, errTooSlow
	case child.ProcessState == nil:
		return Content{}, errors.New("the program that reads documents could not be started")
	case child.ProcessState.ExitCode() == exitMemory:
		return Content{}, fmt.Errorf("reading it takes more than %v of memory", bytesize.Size(r.Caps.MemoryBytes))
	case child.ProcessState.ExitCode() == exitTime, used >= r.Caps.CPU:
		return Content{}, errTooSlow
	default:
		return Content{}, errDamaged
	}
	if result.Skipped != "" {
		return Content{}, errors.New(result.Skipped)
	}
	return result.Content, nil
}

// executable is the running binary, on Linux even after an upgrade has replaced its file.
func executable() string {
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err == nil && runtime.GOOS == "linux" {
		return running
	}
	path, _ := os.Executable() // without one, starting the child fails
	return path
}

func serve(encoded string, in io.Reader, out io.Writer) error {
	var r request
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return err
	}
	nextPage, err := r.Caps.enforce()
	if err != nil {
		return err
	}
	data := make([]byte, r.Size)
	if _, err := io.ReadFull(in, data); err != nil {
		return err
	}
	var result response
	switch r.Format {
	case formatPDF, formatShortPDF:
		result.Content, err = readPDF(data, r.Options, r.Format == formatShortPDF, nextPage)
	case formatOffice:
		result.Content, err = readOffice(data, r.Options)
	case formatImage:
		err = decodeImage(data)
	}
	if errors.Is(err, errTooSlow) {
		os.Exit(exitTime)
	} else if err != nil {
		result.Skipped = err.Error()
	}
	return gob.NewEncoder(out).Encode(result)
}

// enforce watches memory and time from inside, since macOS has no working limit on memory. Each call of
// nextPage starts a page's allowance.
func (c caps) enforce() (nextPage func(), err error) {
	debug.SetMemoryLimit(int64(c.MemoryBytes / 4 * 3))
	// When the service is stopped the parent ends its child, and so knows that the file was not at fault.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	var allowed atomic.Int64
	allowed.Store(int64(c.CPU))
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for range time.Tick(5 * time.Millisecond) {
			if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > c.MemoryBytes {
				os.Exit(exitMemory)
			}
			if processorTime() > time.Duration(allowed.Load()) {
				os.Exit(exitTime)
			}
		}
	}()
	// Compiled WebAssembly cannot be preempted, and so can stall the watcher. Then the kernel ends it.
	last := uint64(c.CPU/time.Second) + 2
	return func() { allowed.Store(int64(min(c.CPU, processorTime()+c.PageCPU))) }, errors.Join(
		syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: last, Max: last}),
		syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}),
	)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
