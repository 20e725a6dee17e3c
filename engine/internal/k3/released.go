package k3

// Released returns the sizes of the published model, for forecasts and for slices at its widths.
func Released() *Config {
	c := &Config{
		ImageToken: 163605, PadToken: 163839,
		Text: Text{
			Vocabulary: 163840, Hidden: 7168, Layers: 93, MaxPositions: 1 << 20, ResidualBlock: 12,
			NormEps: 1e-5, GateBeta: 4, UpBeta: 25,
			Heads: 96, QueryRank: 1536, CacheRank: 512, KeyDim: 128, SharedDim: 64, ValueDim: 128,
			DenseLayers: 1, DenseInner: 33792, Experts: 896, ChosenExperts: 16, SharedExperts: 2,
			ExpertLatent: 3584, ExpertInner: 3072, RoutedScale: 1,
		},
		Vision: &Vision{
			Patch: 14, Merge: [2]int{2, 2}, GridRows: 64, GridCols: 64,
			Hidden: 1024, Inner: 4096, Attention: 1536, Heads: 12, Layers: 27, ProjectorEps: 1e-5,
		},
	}
	kda := &c.Text.KDA
	kda.Heads, kda.HeadDim, kda.ConvTaps, kda.LowerBound = 96, 128, 4, -5
	for layer := 1; layer <= c.Text.Layers; layer++ {
		if layer%4 == 0 || layer == c.Text.Layers {
			kda.MLALayers = append(kda.MLALayers, layer)
		} else {
			kda.Layers = append(kda.Layers, layer)
		}
	}
	return c
}
