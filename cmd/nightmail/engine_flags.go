package main

import (
	"log/slog"

	"nightmail/engine"
	"nightmail/internal/backend"
	"nightmail/internal/compute"
	"nightmail/internal/config"
)

// engineFlags are the flags of commands that run the model without a config file.
type engineFlags struct {
	Model []string `required:"" type:"path" sep:"none" placeholder:"DIR" help:"The model's folder; once for each drive."`
	deviceFlags
}

type deviceFlags struct {
	Memory    config.Memory `default:"auto" placeholder:"SIZE" help:"Bound on the whole process, like 12GiB, or auto."`
	Threads   uint16        `placeholder:"N" help:"CPU threads (all cores)."`
	Backend   string        `enum:"auto,cpu,metal,cuda" default:"auto" help:"Where to compute: auto, cpu, metal or cuda."`
	GPUMemory config.Memory `name:"gpu-memory" default:"auto" placeholder:"SIZE" help:"Cap on an NVIDIA card's memory, like 20GiB, or auto."`
}

func (f engineFlags) options(term terminal) engine.Options {
	logger := term.logger()
	return engine.Options{Dirs: f.Model, Memory: int64(f.Memory), OpenDevice: f.opener(logger), OpenSpareDevice: f.spare(), Logger: logger}
}

// spare lets auto fall back on the CPU. A back end that was named has none.
func (f deviceFlags) spare() func() (compute.Device, error) {
	if f.Backend != "auto" {
		return nil
	}
	f.Backend = "cpu"
	return f.opener(nil)
}

func (f deviceFlags) opener(logger *slog.Logger) func() (compute.Device, error) {
	return backend.Opener(f.Backend, backend.Options{Threads: int(f.Threads), CardBytes: int64(f.GPUMemory), Logger: logger})
}
