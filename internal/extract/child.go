package extract

import (
	"bytes"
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

// caps bound a child. Processor time is the real limit; the wall clock's allows for a busy machine.
type caps struct {
	CPUSeconds  uint64
	Wall        time.Duration
	MemoryBytes uint64
}

func defaultCaps() caps {
	return caps{CPUSeconds: 30, Wall: 3 * time.Minute, MemoryBytes: 1 << 30}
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

func readInChild(ctx context.Context, f format, data []byte, options Options) (Content, error) {
	r := request{Format: f, Size: len(data), Options: options, Caps: defaultCaps()}
	if f == formatPDF {
		// Compiling PDFium takes seconds, more than interpreting it does for a few pages of text.
		short := r
		short.Format, short.Caps.CPUSeconds = formatShortPDF, 4
		if content, err := short.run(ctx, data); !errors.Is(err, errTooSlow) {
			return content, err
		}
	}
	return r.run(ctx, data)
}

var errTooSlow = errors.New("it took too long to read")

func (r request) run(ctx context.Context, data []byte) (Content, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Caps.Wall)
	defer cancel()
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
	var result response
	var exit *exec.ExitError
	switch {
	case err == nil && gob.NewDecoder(bytes.NewReader(output)).Decode(&result) == nil:
	case ctx.Err() != nil:
		return Content{}, errTooSlow
	case err != nil && !errors.As(err, &exit):
		return Content{}, errors.New("the program that reads documents could not be started")
	case child.ProcessState.ExitCode() == exitMemory:
		return Content{}, fmt.Errorf("reading it takes more than %v of memory", bytesize.Size(r.Caps.MemoryBytes))
	case child.ProcessState.ExitCode() == exitTime, child.ProcessState.UserTime()+child.ProcessState.SystemTime() >= time.Duration(r.Caps.CPUSeconds)*time.Second:
		return Content{}, errTooSlow
	default:
		return Content{}, errDamaged
	}
	if result.Skipped == errTooSlow.Error() {
		return Content{}, errTooSlow
	} else if result.Skipped != "" {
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
	if err := r.Caps.enforce(); err != nil {
		return err
	}
	data := make([]byte, r.Size)
	if _, err := io.ReadFull(in, data); err != nil {
		return err
	}
	var result response
	var err error
	switch r.Format {
	case formatPDF, formatShortPDF:
		result.Content, err = readPDF(data, r.Options, r.Format == formatShortPDF)
	case formatOffice:
		result.Content, err = readOffice(data, r.Options)
	case formatImage:
		err = decodeImage(data)
	}
	if err != nil {
		result.Skipped = err.Error()
	}
	return gob.NewEncoder(out).Encode(result)
}

// enforce watches memory from inside, since macOS has no working limit on it.
func (c caps) enforce() error {
	debug.SetMemoryLimit(int64(c.MemoryBytes / 4 * 3))
	// When the service is stopped the parent ends its child, and so knows that the file was not at fault.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	overtime := make(chan os.Signal, 1)
	signal.Notify(overtime, syscall.SIGXCPU)
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for tick := time.Tick(5 * time.Millisecond); ; {
			if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > c.MemoryBytes {
				os.Exit(exitMemory)
			}
			select {
			case <-overtime:
				os.Exit(exitTime)
			case <-tick:
			}
		}
	}()
	return errors.Join(
		syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: c.CPUSeconds, Max: c.CPUSeconds + 2}),
		syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}),
	)
}
