// Package vision turns image files into rows for the language model.
package vision

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	_ "image/gif"  // registers the format
	_ "image/jpeg" // registers the format
	_ "image/png"  // registers the format
	"math"

	_ "golang.org/x/image/webp" // registers the format
)

// MaxPixels bounds an image, whose decoding takes about four bytes a pixel. It admits a 64-megapixel camera.
const MaxPixels = 1 << 26

// maxSide keeps a very thin image's rows and filters small.
const maxSide = 1 << 16

// Settings say how an image is scaled and cut.
type Settings struct {
	Patch       int        `json:"patch_size"`
	Merge       int        `json:"merge_kernel_size"`
	MaxPatches  int        `json:"in_patch_limit"`
	SidePatches int        `json:"patch_limit_on_one_side"`
	Mean        [3]float32 `json:"image_mean"`
	Std         [3]float32 `json:"image_std"`
	Board       struct {
		Square int   `json:"chessboard_square_size"`
		White  uint8 `json:"chessboard_white_value"`
		Gray   uint8 `json:"chessboard_gray_value"`
	} `json:"transparent_bg_config"`

	// MaxTokens is the owner's cap. A larger image is scaled down to it.
	MaxTokens int `json:"-"`
}

// ParseSettings reads preprocessor_config.json.
func ParseSettings(data []byte, maxTokens int) (*Settings, error) {
	var file struct {
		Settings Settings `json:"media_proc_cfg"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &file); err != nil {
		return nil, fmt.Errorf("preprocessor_config.json: %w", err)
	}
	s := &file.Settings
	if min(s.Patch, s.Merge, s.MaxPatches, s.SidePatches, s.Board.Square) < 1 || min(s.Std[0], s.Std[1], s.Std[2]) <= 0 {
		return nil, errors.New("preprocessor_config.json: media_proc_cfg lacks a size, a limit or image_std")
	}
	side := (s.SidePatches + s.Merge - 1) / s.Merge
	s.MaxTokens = min(maxTokens, side*side)
	return s, nil
}

// Picture is an image file that has been measured but not decoded.
type Picture struct {
	File []byte
	// Width and Height are the upright image's own size.
	Width, Height int
	// Tokens is the number of positions that it takes.
	Tokens int

	settings    *Settings
	orientation orientation
	// scaled is its size in pixels after resizing, grid in patches after padding.
	scaled, grid image.Point
}

// Measure reads only the file's header.
func (s *Settings) Measure(file []byte) (*Picture, error) {
	header, _, err := image.DecodeConfig(bytes.NewReader(file))
	if errors.Is(err, image.ErrFormat) {
		return nil, errors.New("an image is not a PNG, JPEG, GIF or WebP file")
	} else if err != nil {
		return nil, fmt.Errorf("an image is damaged: %w", err)
	}
	w, h := header.Width, header.Height
	if min(w, h) < 1 || max(w, h) > maxSide || w*h > MaxPixels {
		return nil, fmt.Errorf("an image has %d x %d pixels; the limits are %d a side and %d in all", w, h, maxSide, MaxPixels)
	}
	p := &Picture{File: file, settings: s, orientation: readOrientation(file)}
	if p.orientation.transposes() {
		w, h = h, w
	}
	p.Width, p.Height = w, h

	side := float64(s.Patch * s.SidePatches)
	patches := float64(max(1, w/s.Patch) * max(1, h/s.Patch))
	scale := min(1, math.Sqrt(float64(s.MaxPatches)/patches), side/float64(w), side/float64(h))
	for p.scaleBy(scale); p.Tokens > s.MaxTokens; p.scaleBy(scale) {
		scale *= min(0.99, math.Sqrt(float64(s.MaxTokens)/float64(p.Tokens)))
	}
	return p, nil
}

func (p *Picture) scaleBy(scale float64) {
	s := p.settings
	fit := func(side int) (pixels, patches int) {
		pixels = min(max(1, int(float64(side)*scale)), s.Patch*s.SidePatches)
		group := s.Patch * s.Merge
		return pixels, (pixels + group - 1) / group * s.Merge
	}
	p.scaled.X, p.grid.X = fit(p.Width)
	p.scaled.Y, p.grid.Y = fit(p.Height)
	p.Tokens = p.grid.X * p.grid.Y / (s.Merge * s.Merge)
}
