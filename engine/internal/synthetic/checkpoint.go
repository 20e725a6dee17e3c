// Package synthetic writes checkpoints of any size with seeded weights, in the released layout.
package synthetic

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"nightmail/engine/internal/k3"
)

// Size is the disk space that Write needs, apart from headers.
func Size(c *k3.Config) (bytes int64) {
	for _, shard := range shards(c) {
		for _, t := range shard {
			bytes += int64(t.size())
		}
	}
	return bytes
}

// Write fills dir with a checkpoint that has no tokenizer. It reports each run of bytes from any goroutine.
// A weight depends only on its tensor's name and shape.
func Write(ctx context.Context, dir string, c *k3.Config, wrote func(bytes int64)) error {
	all := shards(c)
	homes := map[string]string{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU())
	for i, shard := range all {
		name := fmt.Sprintf("model-%05d-of-%06d.safetensors", i+1, len(all))
		for _, t := range shard {
			homes[t.name] = name
		}
		group.Go(func() error { return writeShard(ctx, filepath.Join(dir, name), shard, wrote) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	files := map[string]any{"config.json": c, "model.safetensors.index.json": map[string]any{"weight_map": homes}}
	if c.Vision != nil {
		files["preprocessor_config.json"] = preprocessor(c.Vision)
	}
	for name, content := range files {
		data, err := json.Marshal(content)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func preprocessor(c *k3.Vision) map[string]any {
	half := [3]float32{0.5, 0.5, 0.5}
	return map[string]any{"media_proc_cfg": map[string]any{
		"patch_size": c.Patch, "merge_kernel_size": c.Merge[0], "in_patch_limit": 65536, "patch_limit_on_one_side": 512,
		"image_mean": half, "image_std": half,
		"transparent_bg_config": map[string]int{"chessboard_square_size": 8, "chessboard_white_value": 255, "chessboard_gray_value": 180},
	}}
}

// shards gives each layer a file, then the embedding and head, then the tower.
func shards(c *k3.Config) [][]tensor {
	language := k3.NewLanguage(&c.Text)
	all := make([][]tensor, language.Layers+1)
	for _, t := range language.Tensors {
		layer := language.Layers
		_, _ = fmt.Sscanf(t.Name, "language_model.model.layers.%d.", &layer) // the rest stay in the last shard
		all[layer] = append(all[layer], stored(t, language.Text))
	}
	for n, layer := range language.Stack {
		for id := 0; layer.MoE != nil && id < language.Experts; id++ {
			for _, t := range language.Expert(layer.MoE, id) {
				all[n] = append(all[n], tensor{t.Name, "U8", t.Shape[:]})
			}
		}
	}
	if c.Vision != nil {
		var tower []tensor
		for _, t := range k3.NewTower(c.Vision, language.Hidden).Tensors {
			tower = append(tower, stored(t, language.Text))
		}
		all = append(all, tower)
	}
	return all
}

// stored gives a tensor the type and padding that it has in the release.
func stored(t *k3.Tensor, c *k3.Text) tensor {
	switch {
	case t.Kind == k3.DecayLog:
		return tensor{t.Name, "F32", []int{max(c.KDA.Heads, c.KDA.HeadDim)}}
	case t.Kind == k3.ConvTaps || strings.HasSuffix(t.Name, "_bias") || strings.HasSuffix(t.Name, ".o_norm.weight"):
		return tensor{t.Name, "F32", t.Shape}
	}
	return tensor{t.Name, "BF16", t.Shape}
}
