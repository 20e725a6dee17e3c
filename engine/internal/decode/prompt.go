package decode

import (
	"fmt"
	"slices"

	"nightmail/engine/internal/forward"
	"nightmail/engine/internal/vision"
	"nightmail/internal/llm"
)

// Prompt is ids with each image's placeholder widened to the positions that the image takes.
type Prompt struct {
	inputs []int32
	images []placedImage
}

type placedImage struct {
	*vision.Picture
	start int
}

// Len is the number of positions.
func (p *Prompt) Len() int { return len(p.inputs) }

// Position gives the number of positions that the first n of the original ids take.
func (p *Prompt) Position(n int) int {
	for _, image := range p.images {
		if image.start < n {
			n += image.Tokens - 1
		}
	}
	return n
}

// Measure reads an image file's header.
func (c *Checkpoint) Measure(file []byte) (*vision.Picture, error) {
	if c.Blind != nil {
		return nil, fmt.Errorf("%w: %w", llm.ErrInvalidRequest, c.Blind)
	}
	picture, err := c.Images.Measure(file)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", llm.ErrInvalidRequest, err)
	}
	return picture, nil
}

// NewPrompt puts the images, in order, at the placeholders among the ids. It is safe for concurrent use.
func (c *Checkpoint) NewPrompt(ids []int32, images [][]byte) (*Prompt, error) {
	if len(ids) == 0 {
		return nil, fmt.Errorf("%w: the prompt is empty", llm.ErrInvalidRequest)
	}
	if err := c.checkIDs(ids); err != nil {
		return nil, err
	}
	if len(images) == 0 {
		return &Prompt{inputs: slices.Clone(ids)}, nil
	}
	p, placeholders := &Prompt{}, 0
	for _, id := range ids {
		switch id {
		case c.Config.ImageToken:
			if placeholders++; placeholders > len(images) {
				continue
			}
			picture, err := c.Measure(images[placeholders-1])
			if err != nil {
				return nil, err
			}
			p.images = append(p.images, placedImage{picture, len(p.inputs)})
			p.inputs = append(p.inputs, slices.Repeat([]int32{forward.Feature}, picture.Tokens)...)
		case c.Config.PadToken: // the reference zeroes it, but only in prompts with images
			p.inputs = append(p.inputs, forward.Blank)
		default:
			p.inputs = append(p.inputs, id)
		}
	}
	if placeholders != len(images) {
		return nil, fmt.Errorf("%w: there are %d images, but the prompt has the placeholder id %d %d times",
			llm.ErrInvalidRequest, len(images), c.Config.ImageToken, placeholders)
	}
	return p, nil
}

func (c *Checkpoint) checkIDs(ids []int32) error {
	for _, id := range ids {
		if id < 0 || int(id) >= c.Language.Vocabulary {
			return fmt.Errorf("%w: the token id %d is outside this model's vocabulary, 0 to %d",
				llm.ErrInvalidRequest, id, c.Language.Vocabulary-1)
		}
	}
	return nil
}
