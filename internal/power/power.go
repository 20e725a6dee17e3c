// Package power tells whether the machine is on battery, and keeps it from sleeping, on Linux and macOS.
package power

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"sync"
	"time"
)

// Source knows where the machine's power comes from.
type Source struct {
	read func() bool

	mu      sync.Mutex
	asked   time.Time
	battery bool
}

// NewSource gives this machine's source.
func NewSource() *Source {
	if runtime.GOOS == "darwin" {
		return &Source{read: askPmset}
	}
	return &Source{read: func() bool { return suppliesOnBattery(os.DirFS("/sys/class/power_supply")) }}
}

// OnBattery is cheap enough to ask for every token. A machine that does not say is taken to be on mains.
func (s *Source) OnBattery() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.asked) >= 10*time.Second {
		s.battery, s.asked = s.read(), time.Now()
	}
	return s.battery
}

func askPmset() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	report, _ := exec.CommandContext(ctx, "/usr/bin/pmset", "-g", "ps").Output()
	return pmsetOnBattery(report)
}

func pmsetOnBattery(report []byte) bool {
	return bytes.Contains(report, []byte("'Battery Power'")) || bytes.Contains(report, []byte("'UPS Power'"))
}

// suppliesOnBattery reads Linux's power supply class. A charger that is online decides it, since a battery may
// discharge under load even then.
func suppliesOnBattery(supplies fs.FS) bool {
	entries, _ := fs.ReadDir(supplies, ".")
	discharging := false
	for _, entry := range entries {
		attribute := func(name string) string {
			text, _ := fs.ReadFile(supplies, path.Join(entry.Name(), name))
			return strings.TrimSpace(string(text))
		}
		switch kind, online := attribute("type"), attribute("online"); {
		case attribute("scope") == "Device": // A mouse or a headset.
		case kind == "Battery" || kind == "UPS":
			discharging = discharging || attribute("status") == "Discharging"
		case online != "" && online != "0":
			return false
		}
	}
	return discharging
}

// KeepAwake keeps the machine from sleeping until release is called or this process dies. If the system refuses,
// failed is told, from another goroutine. Where nothing puts the machine to sleep, it does nothing.
func KeepAwake(failed func(error)) (release func()) {
	if runtime.GOOS == "darwin" {
		return hold([][]string{{"/usr/bin/caffeinate", "-i", "-s"}}, failed)
	}
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return func() {}
	}
	inhibit := func(what string) []string {
		return []string{"systemd-inhibit", "--what=" + what, "--who=nightmail", "--why=Answering mail"}
	}
	// Outside a login session, the usual policy allows only the second.
	return hold([][]string{inhibit("sleep:idle"), inhibit("idle")}, failed)
}

// hold tries each wrapper around cat until one lasts. Closing cat's input ends it, and so does our death.
func hold(wrappers [][]string, failed func(error)) (release func()) {
	input, holder, err := os.Pipe()
	if err != nil {
		failed(err)
		return func() {}
	}
	released := make(chan struct{})
	go func() {
		defer input.Close()
		var failures []error
		for _, wrapper := range wrappers {
			command := exec.Command(wrapper[0], append(wrapper[1:], "cat")...)
			command.Stdin = input
			output, err := command.CombinedOutput()
			select {
			case <-released:
				return
			default:
			}
			var exit *exec.ExitError
			if err == nil || errors.As(err, &exit) && !exit.Exited() {
				return // A signal to the whole service reached it first.
			}
			failures = append(failures, fmt.Errorf("%s: %w: %s", wrapper[0], err, bytes.TrimSpace(output)))
		}
		failed(errors.Join(failures...))
	}()
	return func() {
		close(released)
		holder.Close()
	}
}
