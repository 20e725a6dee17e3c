package main

import (
	"fmt"
	"strings"
)

// These repeat constants of package kernel, which cannot be imported while its assembly is stale.
const (
	tileRows     = 4
	stepCols     = 32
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
	// aheadLevel is the cache that weights are prefetched into.
	aheadLevel int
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
		for rows := g.dotRows + 1; f.name == "Packed" && rows <= g.planeRows; rows++ {
			names = append(names, g.kernel(fmt.Sprint("DotPackedx", rows), "p *Product", "", func() { g.newWalk().dotByPlanes(rows) }))
		}
		g.set("Dot["+f.constant+"]", "[]func(*Product){"+strings.Join(names, ", ")+"}")
		if f.name != "Widened" {
			g.nearDot(f.name, f.constant, func(k *walk) { k.dot(f.decoder, 1, f.lines) })
			g.set("Widen["+f.constant+"]", g.kernel("Widen"+f.name, "p *Product", "", func() { g.newWalk().widen(f.decoder) }))
		}
	}
}

// nearDot emits the one-row kernel again, with its prefetches aimed at the L1 cache.
func (g *generator) nearDot(name, format string, body func(*walk)) {
	if g.arch == "amd64" {
		g.set("nearDot["+format+"]", g.kernel("Dot"+name+"x1Near", "p *Product", "", func() {
			k := g.newWalk()
			k.aheadLevel = 1
			body(k)
		}))
	}
}

func (g *generator) newWalk() *walk {
	return &walk{generator: g, args: g.arg(g.param("p")), w: g.regs.take(), aheadLevel: 2}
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
