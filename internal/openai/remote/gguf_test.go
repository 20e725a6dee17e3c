package remote

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// chatTemplate is ChatML with thoughts, and like many real ones it insists that turns alternate.
const chatTemplate = `{% for m in messages %}` +
	`{% if not loop.first and m.role == messages[loop.index0 - 1].role %}{{ raise_exception('roles must alternate') }}{% endif %}` +
	`<|im_start|>{{ m.role + '\n' }}{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}` +
	`{{ m.content }}<|im_end|>{{ '\n' }}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}`

// scriptedModel returns a GGUF file of a one-layer Llama that answers every prompt with the given tokens, and stops.
// Its layer is all zeros, so the next token depends on the last alone.
func scriptedModel(script ...string) []byte {
	const width, endID = 32, 2
	const normal, unknown, control, rawByte = 1, 2, 3, 6
	tokens, kinds := []string{"<unk>", "<|im_start|>", "<|im_end|>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, rawByte)
	}
	first := len(tokens)
	tokens, kinds = append(tokens, script...), append(kinds, slices.Repeat([]int32{normal}, len(script))...)

	// A token's embedding is its place in the script, and the head maps each place to the token that follows.
	embedding, head := make([]float32, len(tokens)*width), make([]float32, len(tokens)*width)
	for id := range tokens {
		place := max(id-first+1, 0)
		if embedding[id*width+place] = 1; place > 0 {
			head[id*width+place-1] = 10
		}
	}
	head[endID*width+len(script)] = 10

	var file gguf
	file.set("general.architecture", "llama")
	for key, value := range map[string]uint32{
		"llama.context_length": 512, "llama.embedding_length": width, "llama.feed_forward_length": width,
		"llama.block_count": 1, "llama.attention.head_count": 1, "tokenizer.ggml.eos_token_id": endID,
	} {
		file.set(key, value)
	}
	file.set("llama.attention.layer_norm_rms_epsilon", float32(1e-5))
	file.set("tokenizer.ggml.model", "llama")
	file.set("tokenizer.ggml.tokens", tokens)
	file.set("tokenizer.ggml.token_type", kinds)
	file.set("tokenizer.chat_template", chatTemplate)
	file.tensor("token_embd", embedding, width, uint64(len(tokens)))
	file.tensor("output", head, width, uint64(len(tokens)))
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		file.tensor(name, slices.Repeat([]float32{1}, width), width)
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		file.tensor("blk.0."+name, make([]float32, width*width), width, width)
	}
	return file.bytes()
}

// gguf writes version 3 of the format, with float32 tensors whose sizes are multiples of its 32-byte alignment.
type gguf struct {
	keys, tensors         uint64
	metadata, index, data []byte
}

func (g *gguf) set(key string, value any) {
	const typeUint32, typeInt32, typeFloat32, typeString, typeArray uint32 = 4, 5, 6, 8, 9
	g.keys++
	switch v := value.(type) {
	case uint32:
		g.metadata = pack(g.metadata, key, typeUint32, v)
	case float32:
		g.metadata = pack(g.metadata, key, typeFloat32, v)
	case string:
		g.metadata = pack(g.metadata, key, typeString, v)
	case []int32:
		g.metadata = pack(g.metadata, key, typeArray, typeInt32, uint64(len(v)), v)
	case []string:
		g.metadata = pack(g.metadata, key, typeArray, typeString, uint64(len(v)))
		for _, text := range v {
			g.metadata = pack(g.metadata, text)
		}
	}
}

func (g *gguf) tensor(name string, values []float32, shape ...uint64) {
	g.tensors++
	g.index = pack(g.index, name+".weight", uint32(len(shape)), shape, uint32(0), uint64(len(g.data)))
	g.data = pack(g.data, values)
}

func (g *gguf) bytes() []byte {
	head := pack([]byte("GGUF"), uint32(3), g.tensors, g.keys, g.metadata, g.index)
	return slices.Concat(head, make([]byte, -len(head)&31), g.data)
}

func pack(out []byte, values ...any) []byte {
	for _, value := range values {
		if text, ok := value.(string); ok {
			out = pack(out, uint64(len(text)), []byte(text))
		} else {
			out, _ = binary.Append(out, binary.LittleEndian, value)
		}
	}
	return out
}
