package decode

import (
	"io"

	"nightmail/engine/internal/k3"
	"nightmail/engine/internal/sample"
	"nightmail/engine/internal/weights"
)

// These stage situations for benchmarks that synthetic weights or a few minutes would never lead to.

// Assume loads made-up state for the first positions, which reaches a long context without computing it.
func (s *Sequence) Assume(floats io.Reader, positions int) error {
	return s.state.Load(floats, positions)
}

// Quotation returns a prompt of n ids that the model, whatever its weights, will repeat under the returned
// settings: they are so hot that only the seed and the position decide a token.
func (c *Checkpoint) Quotation(n int, seed uint64) ([]int32, sample.Settings) {
	var sampler sample.Sampler
	settings, flat := sample.Settings{Temperature: 1e30, Seed: seed}, make([]float32, c.Language.Vocabulary)
	ids := make([]int32, n)
	for i := range ids {
		ids[i], _ = sampler.Pick(flat, settings, n+i) // zeros are finite
	}
	return ids, settings
}

// Shallower returns the text model of the checkpoint's first layers. It shares the store.
func (c *Checkpoint) Shallower(layers int) (*Checkpoint, error) {
	config := *c.Config
	config.Text.Layers = layers
	cut := &Checkpoint{Store: c.Store, Config: &config, Language: k3.NewLanguage(&config.Text), Blind: errNoTower}
	var err error
	cut.catalog, err = weights.NewCatalog(c.Store, cut.Language, nil)
	return cut, err
}
