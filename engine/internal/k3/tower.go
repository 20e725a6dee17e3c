package k3

// Tower names the tensors of the image tower and its projector, with matrices in the order of their use.
type Tower struct {
	Part
	*Vision
	PatchProj, Positions              *Tensor
	Blocks                            []TowerBlock
	FinalNorm                         *Tensor
	MergeProj, OutputProj, OutputNorm *Tensor
}

// TowerBlock is one transformer block of the tower.
type TowerBlock struct {
	AttentionNorm, QKV, Out, FeedForwardNorm, Up, Down *Tensor
}

// NewTower lists the tensors of a tower that feeds a language model of the given width.
func NewTower(c *Vision, textHidden int) *Tower {
	t := &Tower{Vision: c}
	s := scope{&t.Part, "vision_tower."}
	t.PatchProj = s.tensor(Matrix, "patch_embed.proj.weight", c.Hidden, 3, c.Patch, c.Patch)
	t.Positions = s.tensor(HostVector, "patch_embed.pos_emb.weight", c.GridRows, c.GridCols, c.Hidden)
	for n := range c.Layers {
		block := s.in("encoder.blocks.%d", n)
		t.Blocks = append(t.Blocks, TowerBlock{
			AttentionNorm:   block.vector("norm0", c.Hidden),
			QKV:             block.matrix("wqkv", 3*c.Attention, c.Hidden),
			Out:             block.matrix("wo", c.Hidden, c.Attention),
			FeedForwardNorm: block.vector("norm1", c.Hidden),
			Up:              block.matrix("mlp.fc0", c.Inner, c.Hidden),
			Down:            block.matrix("mlp.fc1", c.Hidden, c.Inner),
		})
	}
	t.FinalNorm = s.vector("encoder.final_layernorm", c.Hidden)

	s = scope{&t.Part, "mm_projector."}
	merged := c.Merge[0] * c.Merge[1] * c.Hidden
	t.MergeProj = s.matrix("proj.0", merged, merged)
	t.OutputProj = s.matrix("proj.2", textHidden, merged)
	t.OutputNorm = s.vector("post_norm", textHidden)
	return t
}
