// Package backend chooses and opens the device that runs the model.
package backend

import (
	"fmt"
	"log/slog"

	"nightmail/internal/compute"
	"nightmail/internal/cpu"
)

// Options configure Open. The zero value suits most machines.
type Options struct {
	// Threads is the number of cores that the cpu back end uses. Zero means all.
	Threads int
	// CardBytes caps what cuda takes of the card's memory. Zero allows what is free.
	CardBytes int64
	// Logger hears why auto passed over the GPU. It may be nil.
	Logger *slog.Logger
}

// Open opens the back end named auto, cpu, metal or cuda. The empty name means auto.
func Open(name string, options Options) (compute.Device, error) {
	switch name {
	case "", "auto", "cpu":
		device, err := cpu.New(cpu.Options{Threads: options.Threads})
		if err != nil {
			return nil, err
		}
		return device, nil
	case "metal", "cuda":
		return nil, fmt.Errorf("this build has no %s back end", name)
	}
	return nil, fmt.Errorf("unknown back end %q: choose auto, cpu, metal or cuda", name)
}
