// Package decode generates tokens for sequences of ids: it batches them into passes, samples, speculates, and
// saves and restores their state. It knows no text.
package decode

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"

	"nightmail/engine/internal/forward"
	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/plan"
	"nightmail/engine/internal/vision"
	"nightmail/engine/internal/weights"
	"nightmail/expertstore"
)

var errNoTower = errors.New("this model has no image tower")

// Checkpoint is a model on disk that has been validated but not loaded.
type Checkpoint struct {
	Store    *expertstore.Store
	Config   *k3.Config
	Language *k3.Language
	// Tower and Images are nil when the model does not see; Blind then says why.
	Tower  *k3.Tower
	Images *vision.Settings
	Blind  error

	catalog *weights.Catalog
}

// OpenCheckpoint checks every tensor against config.json. An image takes at most imageTokens; zero turns images off.
func OpenCheckpoint(dirs []string, opts expertstore.Options, imageTokens int) (*Checkpoint, error) {
	store, err := expertstore.Open(dirs, opts)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Store: store}
	if err := c.describe(imageTokens); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	// Half a million tensor names leave garbage, and the weights are about to need its room.
	debug.FreeOSMemory()
	return c, nil
}

func (c *Checkpoint) describe(imageTokens int) error {
	data, err := c.Store.ReadFile("config.json")
	if err != nil {
		return err
	}
	if c.Config, err = k3.ParseConfig(data); err != nil {
		return err
	}
	c.Language = k3.NewLanguage(&c.Config.Text)
	if err := c.findTower(imageTokens); err != nil {
		return err
	}
	c.catalog, err = weights.NewCatalog(c.Store, c.Language, c.Tower)
	return err
}

func (c *Checkpoint) findTower(imageTokens int) error {
	if imageTokens <= 0 {
		c.Blind = errors.New("images are turned off")
		return nil
	}
	c.Blind = errNoTower
	if c.Config.Vision == nil {
		return nil
	}
	tower := k3.NewTower(c.Config.Vision, c.Language.Hidden)
	if _, ok := c.Store.Tensor(tower.PatchProj.Name); !ok {
		return nil
	}
	data, err := c.Store.ReadFile("preprocessor_config.json")
	if errors.Is(err, fs.ErrNotExist) {
		c.Blind = errors.New("the model's folder lacks preprocessor_config.json, which images need")
		return nil
	} else if err != nil {
		return err
	}
	if c.Images, err = vision.ParseSettings(data, imageTokens); err != nil {
		return err
	}
	if c.Images.Patch != tower.Patch || c.Images.Merge != tower.Merge[0] {
		return fmt.Errorf("preprocessor_config.json has patches of %d merged by %d, but config.json %d and %d",
			c.Images.Patch, c.Images.Merge, tower.Patch, tower.Merge[0])
	}
	c.Tower, c.Blind = tower, nil
	return nil
}

// Needs gives the model's sizes for the memory plan.
func (c *Checkpoint) Needs(sequences int) plan.Model {
	needs := LanguageNeeds(c.Language, c.catalog.SlotBytes(), sequences)
	if c.Tower != nil {
		needs.Fixed += weights.FixedBytes(&c.Tower.Part)
		needs.MinScratch = vision.ScratchBytes(c.Tower, c.Images.MaxTokens)
		// One decoded file, and the features of an image and of the pass that holds it.
		needs.Heap += 4*vision.MaxPixels + 2*4*int64(c.Images.MaxTokens)*int64(c.Language.Hidden)
	}
	return needs
}

// LanguageNeeds gives the sizes of a text model that need not exist, for up to the given sequences.
func LanguageNeeds(c *k3.Language, slotBytes int64, sequences int) plan.Model {
	// Heap taken for each expert's index entries, and for each token's text and sampling, with room for the
	// garbage collector; and the store's own buffers.
	const expertHeap, tokenHeap, storeBuffers = 1 << 10, 256, 10 << 20
	experts, logitRows := c.ExpertLayers()*c.Experts, logitRows(sequences)
	state := forward.StateBytes(c, 0)
	return plan.Model{
		Trunk:     weights.TrunkBytes(&c.Part),
		Embedding: weights.TableBytes(&c.Part),
		Fixed:     weights.FixedBytes(&c.Part) + forward.FixedBytes(c, logitRows),
		Heap:      int64(experts)*expertHeap + int64(c.Vocabulary)*int64(tokenHeap+4*logitRows) + storeBuffers,
		Slot:      slotBytes,
		Experts:   experts, Chosen: c.ChosenExperts,
		Row:   forward.RowBytes(c),
		State: state, Position: forward.StateBytes(c, 1) - state,
		MaxPositions: c.MaxPositions,
	}
}

func logitRows(sequences int) int { return max(sequences, plan.MaxAutoSequences, forward.MaxTentative) }
