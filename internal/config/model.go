package config

import (
	"errors"
	"fmt"
	"strings"

	"nightmail/internal/bytesize"
)

// Model is the local engine.
type Model struct {
	// Dirs holds one folder a drive.
	Dirs   []string `toml:"dirs" path:""`
	Memory Memory   `toml:"memory" default:"auto"`
	// Threads is zero for all cores.
	Threads int    `toml:"threads" min:"0" max:"4096"`
	Backend string `toml:"backend" default:"auto" enum:"auto,cpu,metal,cuda"`
	// GPUMemory caps what the cuda back end takes of the card.
	GPUMemory Memory `toml:"gpu_memory" default:"auto"`
	// ImageTokens caps an image, which is scaled down to fit. Zero is the engine's default.
	ImageTokens int `toml:"image_tokens" min:"0"`
	// FetchMissing downloads weights as they are needed. DiskLimit bounds how many are kept.
	FetchMissing bool   `toml:"fetch_missing"`
	DiskLimit    Memory `toml:"disk_limit" default:"auto"`
}

func (m *Model) checkServe() error {
	if len(m.Dirs) == 0 {
		return errors.New(`model.dirs is empty: list the folders that hold the model, like dirs = ["/Volumes/ssd1/k3"]`)
	}
	return nil
}

// Memory is a number of bytes, or zero for "auto".
type Memory bytesize.Size

// UnmarshalText reads "auto" or a size.
func (m *Memory) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "auto") {
		*m = 0
		return nil
	}
	if err := (*bytesize.Size)(m).UnmarshalText(text); err != nil {
		return fmt.Errorf(`%w, or "auto"`, err)
	}
	return nil
}
