package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"nightmail/engine"
	"nightmail/expertstore"
	"nightmail/internal/bytesize"
	"nightmail/internal/llm"
	"nightmail/internal/machine"
	"nightmail/internal/openai/remote"
)

// slowDrive is a rate below which a drive is probably a hard disk, or on a slow cable.
const slowDrive = 400e6

// Model describes the local engine to check.
type Model struct {
	// Options gives the engine's options with the given logger.
	Options func(*slog.Logger) engine.Options
	// FetchMissing makes an incomplete model acceptable.
	FetchMissing bool
	// Serving says that the memory and the card may be in use by nightmail itself.
	Serving bool
	// AnswerTokens is answer.max_tokens.
	AnswerTokens int
}

// Model validates the model, plans its memory, self-tests the back end and times the drives. It loads no weights.
func (r *Report) Model(ctx context.Context, m Model) {
	var logged bytes.Buffer
	options := m.Options(slog.New(slog.NewJSONHandler(&logged, nil)))
	options.Memory = r.memory(options.Memory, m.Serving)
	model, err := engine.Open(options)
	if err != nil && m.FetchMissing {
		r.warn("model", err.Error(), "with model.fetch_missing, serve downloads what is missing; 'nightmail model pull' is faster")
		return
	}
	if !r.Require("model", err, "check dirs, memory and backend under [model]; 'nightmail model pull' finishes a download") {
		return
	}
	_, err = model.CountTokens(llm.Request{Messages: []llm.Message{llm.TextMessage(llm.User, "Hello")}})
	info, plan := model.Info(), model.Plan()
	model.Close()
	if r.Require("model", err, "'nightmail model pull' fetches the missing files") {
		r.pass("model", "%s, with every tensor in place; 'nightmail model verify' also checks their bytes", info.Name)
	}
	backend, plan, _ := strings.Cut(plan, "; ")
	r.pass("back end", "%s", backend)
	r.pass("plan", "%s", plan)
	r.engineLog(&logged)
	if info.ContextTokens <= m.AnswerTokens {
		r.warn("plan", fmt.Sprintf("the context holds %d tokens, so answers end before answer.max_tokens", info.ContextTokens),
			"raise model.memory, or lower answer.max_tokens")
	}
	r.drives(ctx, options.Dirs)
}

// engineLog turns what the engine logged as JSON into findings.
func (r *Report) engineLog(log io.Reader) {
	for lines := json.NewDecoder(log); ; {
		var line map[string]any
		if lines.Decode(&line) != nil {
			return
		}
		text := fmt.Sprint(line[slog.MessageKey])
		for _, key := range slices.Sorted(maps.Keys(line)) {
			if key != slog.TimeKey && key != slog.LevelKey && key != slog.MessageKey {
				text += fmt.Sprintf("; %s: %v", key, line[key])
			}
		}
		if line[slog.LevelKey] == slog.LevelInfo.String() {
			r.pass("engine", "%s", text)
		} else {
			r.warn("engine", text, "")
		}
	}
}

// memory compares the budget with the machine, and returns the one that serve would have.
func (r *Report) memory(budget int64, serving bool) int64 {
	const check, remedy = "memory", `lower model.memory, or set it to "auto"`
	m, err := machine.ReadMemory()
	if !r.Require(check, err, "give model.memory a size") {
		return budget
	}
	if serving {
		m.Available = m.Total
	}
	if budget == 0 {
		budget = m.Spare()
	}
	most := m.Total
	if m.Limit > 0 {
		most = min(most, m.Limit)
	}
	switch size := bytesize.Size(budget); {
	case budget > most:
		r.Require(check, fmt.Errorf("model.memory is %v, but this process can have only %v", size, bytesize.Size(most)), remedy)
	case budget > m.Available:
		r.warn(check, fmt.Sprintf("model.memory is %v, but only %v is free now, and paging is slower than streaming",
			size, bytesize.Size(m.Available)), remedy)
	default:
		r.pass(check, "%v of %v", size, bytesize.Size(most))
	}
	return budget
}

func (r *Report) drives(ctx context.Context, dirs []string) {
	for _, dir := range dirs {
		switch rate, err := expertstore.MeasureDrive(ctx, dir); {
		case err != nil:
			r.warn("drive", fmt.Sprintf("%s cannot be timed: %v", dir, err), "check that the drive is plugged in and mounted")
		case rate < slowDrive:
			r.warn("drive", fmt.Sprintf("%s reads only %.0f MB/s, and a token of Kimi K3 takes 25.8 GB", dir, rate/1e6),
				"use an NVMe SSD, and a port and cable that keep up with it")
		default:
			r.pass("drive", "%s reads %.1f GB/s", dir, rate/1e9)
		}
	}
}

// Remote asks the server for its models.
func (r *Report) Remote(ctx context.Context, model *remote.Model) {
	others, err := model.Check(ctx)
	if !r.Require("remote", err, "start the server, and check url and the API key under [remote]") {
		return
	}
	if name := model.Info().Name; len(others) > 0 {
		r.warn("remote", fmt.Sprintf("the server lists %q, but not %q", others, name), "set remote.model to one of those")
	} else {
		r.pass("remote", "the server offers %s", name)
	}
}
