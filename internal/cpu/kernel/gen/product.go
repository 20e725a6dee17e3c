package main

import (
	"fmt"
	"slices"
	"strings"
)

// These repeat constants of package kernel, which cannot be imported while its assembly is stale.
const (
	tileRows     = 4
	stepCols     = 32
	runSteps     = 32
	outerVectors = 3
	deltaVectors = 4
	cacheLine    = 64
)

// decoder emits the code that walks one format of weights.
type decoder interface {
	// beginTile follows the loading of the pointer to a tile's weights.
	beginTile()
	// beginRun precedes each run of steps.
	beginRun()
	// beginStep precedes each step, and the loading of its input.
	beginStep()
	// step decodes one step, and moves on.
	step()
	// aside emits rarely used code, at the end of the kernel and out of the loops' way.
	aside()
}

// weight is a decoded vector: the part-th of its row in the current step.
type weight struct {
	row, part int
	// v is a mem only where the weights need no decoding.
	v operand
}

// walk is a Dot or Widen kernel being written.
type walk struct {
	*generator
	args, w reg
	// tile holds the current tile's W, and side its Side.
	tile, side mem
	// use consumes decoded vectors, and frees them.
	use func(...weight)
}

func (k *walk) field(name string) mem { return mem{base: k.args, name: "Product_" + name} }

func (g *generator) products() {
	formats := []struct {
		name, constant string
		// lines is the number of cache lines that a step prefetches.
		lines   int
		decoder func(*walk) decoder
	}{
		{"BF16", "compute.BF16", 4, newBF16},
		{"MXFP4", "compute.MXFP4", 1, newMXFP4},
		{"Packed", "compute.Packed", 3, newPacked},
		{"Widened", "Widened", 1, newWidened},
	}
	for _, f := range formats {
		var names []string
		for rows := 1; rows <= g.dotRows; rows++ {
			names = append(names, g.kernel(fmt.Sprint("Dot", f.name, "x", rows), "p *Product", "", func() {
				g.newWalk().dot(f.decoder, rows, f.lines)
			}))
		}
		g.set("Dot["+f.constant+"]", "[]func(*Product){"+strings.Join(names, ", ")+"}")
		if f.name != "Widened" {
			g.set("Widen["+f.constant+"]", g.kernel("Widen"+f.name, "p *Product", "", func() { g.newWalk().widen(f.decoder) }))
		}
	}
}

func (g *generator) newWalk() *walk {
	return &walk{generator: g, args: g.arg(g.param("p")), w: g.regs.take()}
}

// copyOf returns a local variable that begins with a field's value.
func (k *walk) copyOf(field string) mem {
	local := k.local(strings.ToLower(field), 8)
	k.change(k.field(field), local, nil)
	return local
}

// change sets dst to src, plus an int or a mem unless that is nil.
func (k *walk) change(src, dst mem, plus any) {
	t := k.arg(src)
	if plus != nil {
		k.addInt(t, plus)
	}
	k.storeInt(dst, t)
	k.regs.release(t)
}

// eachTile emits the loop over tiles.
func (k *walk) eachTile(d decoder, body func()) {
	k.tile, k.side = k.copyOf("W"), k.copyOf("Side")
	tiles, top := k.copyOf("Tiles"), k.newLabel("tile")
	k.label(top)
	k.loadInt(k.w, k.tile)
	d.beginTile()
	body()
	k.change(k.tile, k.tile, k.field("TileStride"))
	k.change(k.side, k.side, k.field("SideTileStride"))
	k.change(tiles, tiles, -1)
	k.loadInt(k.w, tiles)
	k.jumpIf(k.w, "NE", 0, top)
	d.aside()
}

func (k *walk) widen(newDecoder func(*walk) decoder) {
	out, steps := k.arg(k.field("Out")), k.regs.take()
	k.use = func(weights ...weight) {
		for _, w := range weights {
			k.store(at(out, w.row*stepCols*4+w.part*k.size), w.v.(vec))
			k.vecs.release(w.v.(vec))
		}
	}
	d := newDecoder(k)
	k.eachTile(d, func() {
		k.loadInt(steps, k.field("Steps"))
		k.loop(steps, 1, func() {
			d.beginStep()
			d.step()
			k.addInt(out, tileRows*stepCols*4)
		})
	})
}

func (k *walk) dot(newDecoder func(*walk) decoder, rows, lines int) {
	sums := k.vecs.takeN(rows * tileRows)
	x, ahead, steps := k.regs.take(), k.regs.take(), k.regs.take()
	var inputs [][]operand
	k.use = func(weights ...weight) { k.multiply(sums, inputs[weights[0].part], weights) }
	d := newDecoder(k)
	out, tileAhead, left := k.copyOf("Out"), k.copyOf("Ahead"), k.local("left", 8)
	k.change(tileAhead, tileAhead, k.field("W"))
	k.eachTile(d, func() {
		k.loadInt(x, k.field("X"))
		k.loadInt(ahead, tileAhead)
		k.loadInt(steps, k.field("Steps"))
		run := k.newLabel("run")
		k.label(run)
		k.takeRun(steps, left)
		d.beginRun()
		for _, sum := range sums {
			k.zero(sum)
		}
		k.loop(steps, 1, func() {
			for line := range lines {
				k.prefetch(at(ahead, line*cacheLine), 2)
			}
			k.addInt(ahead, k.field("AheadStep"))
			d.beginStep()
			free := slices.Clone(k.vecs.free)
			inputs = k.stepInputs(x, rows)
			d.step()
			k.vecs.free = free
			k.addInt(x, rows*stepCols*4)
		})
		k.loadInt(steps, out)
		for row := range rows {
			k.addSums(at(steps, 0), sums[row*tileRows:][:tileRows])
			k.addInt(steps, k.field("OutStride"))
		}
		k.loadInt(steps, left)
		k.jumpIf(steps, "GE", 1, run)
		k.change(out, out, tileRows*4)
		k.change(tileAhead, tileAhead, k.field("AheadTile"))
	})
}

// takeRun limits steps to one run, and notes in left how many that leaves, which may be less than none.
func (k *walk) takeRun(steps reg, left mem) {
	short, t := k.newLabel("short"), k.regs.take()
	k.address(t, at(steps, -runSteps))
	k.storeInt(left, t)
	k.regs.release(t)
	k.jumpIf(steps, "LT", runSteps, short)
	k.setInt(steps, runSteps)
	k.label(short)
}

// stepInputs returns a step of x by part and row. The first are in registers, as far as any are to spare.
func (k *walk) stepInputs(x reg, rows int) [][]operand {
	inputs := make([][]operand, stepCols/k.lanes)
	for part := range inputs {
		spare := len(k.vecs.free) >= k.working+rows
		for row := range rows {
			var input operand = at(x, row*stepCols*4+part*k.size)
			if spare {
				input = k.loaded(input.(mem))
			}
			inputs[part] = append(inputs[part], input)
		}
	}
	return inputs
}

// multiply adds the products of weights with the inputs of their part, and frees the weights. It keeps one side
// in registers, and passes the other by them.
func (k *walk) multiply(sums []vec, inputs []operand, weights []weight) {
	var decoded []operand
	for _, w := range weights {
		decoded = append(decoded, w.v)
	}
	if _, inMemory := decoded[0].(mem); inMemory && len(inputs) < len(decoded) {
		k.cross(inputs, decoded, func(row, i int) vec { return sums[row*tileRows+weights[i].row] })
	} else {
		k.cross(decoded, inputs, func(i, row int) vec { return sums[row*tileRows+weights[i].row] })
	}
	for _, o := range decoded {
		if v, ok := o.(vec); ok {
			k.vecs.release(v)
		}
	}
}

// cross adds kept[i] · passing[j] to sum(i, j).
func (k *walk) cross(kept, passing []operand, sum func(i, j int) vec) {
	held := make([]vec, len(kept))
	for i, o := range kept {
		if from, inMemory := o.(mem); inMemory {
			o = k.loaded(from)
			defer k.vecs.release(o.(vec))
		}
		held[i] = o.(vec)
	}
	for j, o := range passing {
		var loaded []vec
		if from, inMemory := o.(mem); inMemory && (!k.memoryOperands || len(held) > 1 && len(k.vecs.free) > 0) {
			loaded = []vec{k.loaded(from)}
			o = loaded[0]
		}
		for i, v := range held {
			k.fma(sum(i, j), v, o)
		}
		k.vecs.release(loaded...)
	}
}
