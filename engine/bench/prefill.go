package bench

import (
	"bytes"
	"image"
	"image/png"
	"time"

	"nightmail/engine/internal/k3"
)

const prefillTokens = 256

func prefill(s *session, r *rig) ([]Figure, error) {
	if err := require(r.plan.Context > prefillTokens, "the model's context is too short"); err != nil {
		return nil, err
	}
	c := r.checkpoint.Language
	touched := map[[2]int]bool{}
	r.runner.Model.Routed = func(layer int, experts []int32, _ []float32) {
		for _, expert := range experts {
			touched[[2]int{layer, int(expert)}] = true
		}
	}
	hits := r.checkpoint.Store.Stats().CacheHits
	total, err := r.prefill(prefillTokens)
	if err != nil {
		return nil, err
	}
	work := prefillTokens * s.model.PromptFLOPs()
	s.computing.flops = work / total.computing
	figures := []Figure{figure(work/total.seconds/1e9, "GFLOP/s", r.limits.FLOPs/1e9, "the FMA peak").atLeast(0.55)}
	if !r.plan.AllExperts {
		uncached := int64(len(touched)) - (r.checkpoint.Store.Stats().CacheHits - hits)
		once := float64(r.plan.Streamed + uncached*c.ExpertBytes())
		// The margin is for the padding of direct reads and the embedding rows.
		figures = append(figures, figure(total.bytes/1e9, "GB read", once/1e9, "each uncached weight once").atMost(1.01))
	}
	return figures, nil
}

func (r *rig) prefill(tokens int) (total cost, _ error) {
	sequence, err := r.start(r.randomIDs(tokens), 1)
	for err == nil && !sequence.Full() {
		var pass cost
		pass, err = r.step(sequence)
		total = total.plus(pass, 1)
	}
	return total, err
}

func encodeImage(_ *session, r *rig) ([]Figure, error) {
	picture := image.NewGray(image.Rect(0, 0, 1024, 768))
	for i := range picture.Pix {
		picture.Pix[i] = uint8(r.rng.Uint32())
	}
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		return nil, err
	}
	begin := time.Now()
	measured, err := r.checkpoint.Measure(file.Bytes())
	if err != nil {
		return nil, err
	}
	pixels, err := measured.Decode()
	if err == nil {
		_, err = r.runner.Tower.Encode(r.ctx, pixels)
	}
	rate := towerFLOPs(r.checkpoint.Tower, measured.Tokens) / time.Since(begin).Seconds()
	return []Figure{figure(rate/1e9, "GFLOP/s", r.limits.FLOPs/1e9, "the FMA peak").atLeast(0.45)}, err
}

func towerFLOPs(c *k3.Tower, tokens int) float64 {
	patches := float64(tokens * c.Merge[0] * c.Merge[1])
	projector := float64(c.MergeProj.Len() + c.OutputProj.Len())
	attention := float64(c.Layers) * 2 * patches * patches * float64(c.Attention)
	return 2 * (patches*(float64(c.Values(k3.Matrix))-projector) + float64(tokens)*projector + attention)
}
