package vision

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
)

// Pixels is a picture decoded, upright and at its final size.
type Pixels struct {
	*Picture
	image *image.NRGBA
}

// Decode reads and resizes the picture as Pillow would.
func (p *Picture) Decode() (*Pixels, error) {
	decoded, _, err := image.Decode(bytes.NewReader(p.File))
	if err != nil {
		return nil, fmt.Errorf("an image is damaged: %w", err)
	}
	size := image.Pt(p.Width, p.Height)
	stored := size
	if p.orientation.transposes() {
		stored = image.Pt(size.Y, size.X)
	}
	read := straightColors(decoded)
	at := func(x, y int) color.NRGBA { return read(p.orientation.stored(x, y, stored.X, stored.Y)) }

	_, paletted := decoded.(*image.Paletted)
	if size == p.scaled || paletted || isBilevelPNG(p.File) {
		return &Pixels{p, resizeNearest(at, size, p.scaled)}, nil
	}
	return &Pixels{p, resizeBicubic(at, size, p.scaled)}, nil
}

func isBilevelPNG(file []byte) bool {
	const bitDepth = 24
	return bytes.HasPrefix(file, []byte("\x89PNG")) && file[bitDepth] == 1
}

// straightColors reads pixels without premultiplying, which would lose a translucent colour's low bits.
func straightColors(img image.Image) pixelReader {
	switch img := img.(type) {
	case *image.NRGBA:
		return img.NRGBAAt
	case *image.NRGBA64:
		return func(x, y int) color.NRGBA { return highBytes(color.RGBA64(img.NRGBA64At(x, y))) }
	case *image.NYCbCrA:
		return func(x, y int) color.NRGBA {
			c := img.NYCbCrAAt(x, y)
			r, g, b := color.YCbCrToRGB(c.Y, c.Cb, c.Cr)
			return color.NRGBA{r, g, b, c.A}
		}
	case *image.Paletted:
		var table [256]color.NRGBA
		for i, c := range img.Palette {
			table[i] = color.NRGBAModel.Convert(c).(color.NRGBA)
		}
		return func(x, y int) color.NRGBA {
			if !image.Pt(x, y).In(img.Rect) { // a GIF's first frame may not fill it
				return color.NRGBA{}
			}
			return table[img.ColorIndexAt(x, y)]
		}
	case image.RGBA64Image: // every other decoded type is opaque
		return func(x, y int) color.NRGBA { return highBytes(img.RGBA64At(x, y)) }
	default:
		return func(x, y int) color.NRGBA { return color.NRGBAModel.Convert(img.At(x, y)).(color.NRGBA) }
	}
}

func highBytes(c color.RGBA64) color.NRGBA {
	return color.NRGBA{uint8(c.R >> 8), uint8(c.G >> 8), uint8(c.B >> 8), uint8(c.A >> 8)}
}

// patch fills dst, which is [3, patch, patch], with the normalised patch at a place in the grid.
func (p *Pixels) patch(dst []float32, col, row int) {
	s := p.settings
	for y := range s.Patch {
		for x := range s.Patch {
			for channel, value := range p.opaque(col*s.Patch+x, row*s.Patch+y) {
				dst[(channel*s.Patch+y)*s.Patch+x] = (float32(value)/255 - s.Mean[channel]) / s.Std[channel]
			}
		}
	}
}

// opaque blends a pixel onto the chessboard. Padding is black.
func (p *Pixels) opaque(x, y int) (rgb [3]uint8) {
	if x >= p.scaled.X || y >= p.scaled.Y {
		return rgb
	}
	board := p.settings.Board
	behind := board.White
	if (x/board.Square+y/board.Square)%2 == 1 {
		behind = board.Gray
	}
	c := p.image.NRGBAAt(x, y)
	alpha := float32(c.A) / 255
	for i, value := range [3]uint8{c.R, c.G, c.B} {
		// The conversions keep arm64 from fusing, which would change the truncation.
		rgb[i] = uint8(float32(alpha*float32(value)) + float32((1-alpha)*float32(behind)))
	}
	return rgb
}
