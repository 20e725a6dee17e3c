package main

import (
	"fmt"
	"slices"
)

// dotter is a Dot kernel being written.
type dotter struct {
	*walk
	decoder decoder
	// sums is [row of x][row of weights].
	sums            [][]vec
	x, ahead, steps reg
	// out and tileAhead hold the current tile's Out, and where its prefetching begins.
	out, tileAhead mem
	// inputs is the current step of x, by part and row.
	inputs [][]operand
}

func (k *walk) newDotter(newDecoder func(*walk) decoder, rows, weightRows int) *dotter {
	d := &dotter{walk: k, x: k.regs.take(), ahead: k.regs.take(), steps: k.regs.take()}
	for range rows {
		d.sums = append(d.sums, k.vecs.takeN(weightRows))
	}
	k.use = d.multiply
	d.decoder = newDecoder(k)
	d.out, d.tileAhead = k.copyOf("Out"), k.copyOf("Ahead")
	k.change(d.tileAhead, d.tileAhead, k.field("W"))
	return d
}

// dot keeps the sums of a whole tile in registers.
func (k *walk) dot(newDecoder func(*walk) decoder, rows, lines int) {
	d, left := k.newDotter(newDecoder, rows, tileRows), k.local("left", 8)
	d.eachOutputTile(func() {
		d.loadInt(d.x, d.field("X"))
		d.loadInt(d.steps, d.field("Steps"))
		run := d.newLabel("run")
		d.label(run)
		d.takeRun(d.steps, left)
		d.run(lines, d.field("AheadStep"))
		d.addToOut(func(row int) (first, second vec) {
			sums := d.sums[row]
			d.mergeSums(sums[0], sums[1])
			d.mergeSums(sums[2], sums[3])
			return sums[0], sums[2]
		})
		d.loadInt(d.steps, left)
		d.jumpIf(d.steps, "GE", 1, run)
	})
}

// dotByPlanes takes one run of packed weights, and goes through it once for each plane. With half as many rows of
// weights, the registers hold the sums of more rows of x, which all share the cost of unpacking.
func (k *walk) dotByPlanes(rows int) {
	d := k.newDotter(newPacked, rows, tileRows/2)
	unpack, halfStep, saved := d.decoder.(*packedDecoder), k.local("halfstep", 8), make([]mem, rows)
	d.loadInt(d.steps, d.field("AheadStep"))
	d.shiftInt(d.steps, -1)
	d.storeInt(halfStep, d.steps)
	plane := func(plane int) {
		unpack.planes = []int{plane}
		d.loadInt(d.x, d.field("X"))
		d.loadInt(d.steps, d.field("Steps"))
		d.run(2, halfStep)
		for _, sums := range d.sums {
			d.mergeSums(sums[0], sums[1])
		}
	}
	d.eachOutputTile(func() {
		plane(0)
		for row, sums := range d.sums {
			saved[row] = d.local(fmt.Sprint("saved", row), d.size)
			d.store(saved[row], sums[0])
		}
		d.loadInt(d.w, d.tile)
		unpack.seek()
		plane(1)
		d.addToOut(func(row int) (first, second vec) {
			d.load(d.sums[row][1], saved[row])
			return d.sums[row][1], d.sums[row][0]
		})
	})
}

func (d *dotter) eachOutputTile(body func()) {
	d.eachTile(d.decoder, func() {
		d.loadInt(d.ahead, d.tileAhead)
		body()
		d.change(d.out, d.out, tileRows*4)
		d.change(d.tileAhead, d.tileAhead, d.field("AheadTile"))
	})
}

// run sets the sums from d.steps steps, each of which prefetches some cache lines.
func (d *dotter) run(lines int, aheadStep mem) {
	d.decoder.beginRun()
	for _, sum := range slices.Concat(d.sums...) {
		d.zero(sum)
	}
	d.loop(d.steps, 1, func() {
		for line := range lines {
			d.prefetch(at(d.ahead, line*cacheLine), d.aheadLevel)
		}
		d.addInt(d.ahead, aheadStep)
		d.decoder.beginStep()
		free := slices.Clone(d.vecs.free)
		d.loadInputs()
		d.decoder.step()
		d.vecs.free = free
		d.addInt(d.x, len(d.sums)*stepCols*4)
	})
}

// addToOut adds each row's two merged pairs of sums to the output.
func (d *dotter) addToOut(merged func(row int) (first, second vec)) {
	out := d.steps
	d.loadInt(out, d.out)
	for row := range d.sums {
		first, second := merged(row)
		d.addSums(at(out, 0), first, second)
		d.addInt(out, d.field("OutStride"))
	}
}

// takeRun limits steps to one run, and notes in left how many that leaves, which may be less than none.
func (k *walk) takeRun(steps reg, left mem) {
	short, run := k.newLabel("short"), k.arg(k.field("RunSteps"))
	k.subInt(steps, run)
	k.storeInt(left, steps)
	k.addInt(steps, run)
	k.jumpIf(steps, "LT", run, short)
	k.address(steps, at(run, 0))
	k.label(short)
	k.regs.release(run)
}

// loadInputs sets d.inputs. The first parts are in registers, as far as any are to spare.
func (d *dotter) loadInputs() {
	d.inputs = make([][]operand, stepCols/d.lanes)
	for part := range d.inputs {
		spare := len(d.vecs.free) >= d.working+len(d.sums)
		for row := range d.sums {
			var input operand = at(d.x, row*stepCols*4+part*d.size)
			if spare {
				input = d.loaded(input.(mem))
			}
			d.inputs[part] = append(d.inputs[part], input)
		}
	}
}

// multiply adds the products of weights with the inputs of their part, and frees the weights. It keeps one side
// in registers, and passes the other by them.
func (d *dotter) multiply(weights ...weight) {
	var decoded []operand
	for _, w := range weights {
		decoded = append(decoded, w.v)
	}
	inputs := d.inputs[weights[0].part]
	sum := func(row, i int) vec { return d.sums[row][weights[i].row%len(d.sums[row])] }
	if _, inMemory := decoded[0].(mem); inMemory && len(inputs) < len(decoded) {
		d.cross(inputs, decoded, sum)
	} else {
		d.cross(decoded, inputs, func(i, row int) vec { return sum(row, i) })
	}
	for _, o := range decoded {
		if v, ok := o.(vec); ok {
			d.vecs.release(v)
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
