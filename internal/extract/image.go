package extract

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	// The formats that the model takes.
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"

	// And WebP.
	_ "golang.org/x/image/webp"
)

// What the engine takes: a 64-megapixel camera's picture fits.
const (
	maxPixels = 1 << 26
	maxSide   = 1 << 16
)

var errDamaged = errors.New("it is damaged")

func isImage(data []byte) bool {
	head := string(data[:min(len(data), 12)]) + "            "
	return head[:4] == "\x89PNG" || head[:3] == "\xff\xd8\xff" || head[:6] == "GIF87a" || head[:6] == "GIF89a" ||
		head[:4] == "RIFF" && head[8:12] == "WEBP"
}

// ImageSize reads a picture's dimensions without decoding it. They are zero for any other file.
func ImageSize(data []byte) (width, height int) {
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return 0, 0
	}
	return config.Width, config.Height
}

func checkImage(data []byte, options Options) error {
	switch width, height := ImageSize(data); {
	case options.Images <= 0:
		return errors.New(options.NoImages)
	case width <= 0 || height <= 0:
		return errDamaged
	case width > maxPixels/height || max(width, height) > maxSide:
		return fmt.Errorf("it has %d x %d pixels, and the limits are %d million in all and %d a side",
			width, height, maxPixels/1_000_000, maxSide)
	}
	return nil
}

// decodeImage finds damage now, when it costs one attachment and not the whole job.
func decodeImage(data []byte) error {
	if _, _, err := image.Decode(bytes.NewReader(data)); err != nil {
		return errDamaged
	}
	return nil
}
