package gpu

import (
	"nightmail/internal/compute"
	"nightmail/internal/gpu/kernels"
)

// stripTokens is the most tokens for which strips beat a tile that is partly empty.
const stripTokens = 12

// product is out = x · Wᵀ, located on the GPU.
type product struct {
	w      matrix
	x, out kernels.View
	tokens int
	// sources, if not zero, lists the row of x for each token.
	sources kernels.Address
}

// productTable gathers products for one launch.
type productTable struct {
	args          kernels.ProductArgs
	count, groups int
}

// MatMul implements compute.Device.
func (d *Device) MatMul(x compute.Matrix, products []compute.Product) {
	if x.Rows == 0 || !d.begin() {
		return
	}
	defer d.driver.End()
	outputs := 0
	for i := range products {
		outputs += x.Rows * products[i].W.Rows
	}
	for i := range products {
		p := &products[i]
		if d.mustReturn(d.unsentBytes(&p.W), x.Rows) {
			d.finishProducts()
		}
		d.queue(product{w: d.locate(&p.W), x: d.sized(x, x.Rows, p.W.Cols), out: d.sized(p.Out, x.Rows, p.W.Rows), tokens: x.Rows}, outputs)
	}
	d.finishProducts()
}

// queue deals a product's tokens to the shapes that suit them. Outputs is the size of the whole operation.
func (d *Device) queue(p product, outputs int) {
	if p.w.Rows == 0 || p.tokens == 0 {
		return
	}
	if !d.aligned(&p) {
		d.add(kernels.Ragged, &p, p.tokens)
		return
	}
	if outputs >= d.props.TileOutputs {
		if d.props.WideTiles {
			d.addTiles(kernels.WideTile, &p, kernels.Tile.Tokens())
		}
		d.addTiles(kernels.Tile, &p, stripTokens)
	}
	if p.tokens == 1 {
		d.add(kernels.One, &p, 1)
	} else {
		d.add(kernels.Few, &p, p.tokens)
	}
}

func (d *Device) aligned(p *product) bool {
	addresses := uint64(p.w.Data) | uint64(p.x.Data) | uint64(4*p.x.Stride) | uint64(p.w.RowBytes)
	return p.w.cols > 0 && p.w.cols%kernels.Chunk == 0 && addresses%uint64(d.props.VectorAlign) == 0
}

// addTiles gives a shape all of p's tokens but for a remainder of at most leave.
func (d *Device) addTiles(shape kernels.Shape, p *product, leave int) {
	tokens := p.tokens
	if rest := tokens % shape.Tokens(); rest <= leave {
		tokens -= rest
	}
	d.add(shape, p, tokens)
}

// add moves p's first tokens into a shape's table.
func (d *Device) add(shape kernels.Shape, p *product, tokens int) {
	if tokens == 0 {
		return
	}
	table := &d.tables[p.w.format][shape]
	cols, xStride := uint32(p.w.cols), uint32(p.x.Stride)
	if table.count == kernels.MaxProducts || table.args.Cols != cols || table.args.XStride != xStride {
		d.launchTable(p.w.format, shape)
		table.args.Cols, table.args.XStride = cols, xStride
	}
	table.args.Products[table.count] = kernels.Product{
		W: p.w.StoredMatrix, X: p.x.Data, Out: p.out.Data, Sources: p.sources,
		Tokens: uint32(tokens), OutStride: uint32(p.out.Stride),
	}
	table.count++
	table.groups = max(table.groups, ceilDiv(tokens, shape.Tokens())*ceilDiv(int(p.w.Rows), shape.Rows()))

	p.tokens -= tokens
	p.out = p.out.From(tokens, 0)
	if p.sources != 0 {
		p.sources = p.sources.Floats(tokens)
	} else {
		p.x = p.x.From(tokens, 0)
	}
}

func (d *Device) launchTable(format kernels.Format, shape kernels.Shape) {
	table := &d.tables[format][shape]
	launch(d, kernels.ProductKernel(format, shape), table.groups, table.count, &table.args)
	clear(table.args.Products[:table.count]) // No later launch is given addresses that may be stale by then.
	table.count, table.groups = 0, 0
}

// launchProducts launches all that is queued.
func (d *Device) launchProducts() {
	for format := range kernels.Formats {
		for shape := range kernels.Shapes {
			d.launchTable(format, shape)
		}
	}
}

// finishProducts launches all that is queued, as the last use of the borrowed weights.
func (d *Device) finishProducts() {
	d.launchProducts()
	d.returnBorrowed()
}
