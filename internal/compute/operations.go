package compute

// Product is one of several matrix products that share an input.
type Product struct {
	W   Weights
	Out Matrix
}

// HeadMul multiplies by a matrix for each head. W is BF16, cut into Heads equal bands of rows; a head's
// matrix is rows [First, First+Rows) of its band. X and Out are cut into Heads equal bands of columns, of
// which only the leading ones that the product needs are read or written.
type HeadMul struct {
	Out, X             Matrix
	W                  Weights
	Heads, First, Rows int
	// Transposed maps Rows inputs to W.Cols outputs. Otherwise W.Cols inputs give Rows outputs.
	Transposed bool
}

// Experts computes down(Activation(gate(x), up(x))) for each expert in Set.
type Experts struct {
	// X is [tokens, latent].
	X Matrix
	// Sources gives, for each row of Out, the row of X that it is computed from.
	Sources []int32
	// Out is [len(Sources), latent]. Only the rows of experts in Set are written.
	Out Matrix
	// Scratch is [len(Sources), 2·inner], for the device to use as it likes.
	Scratch    Matrix
	Set        []Expert
	Activation Func
}

// Expert owns rows [First, First+Rows) of an Experts operation. Its weights are MXFP4.
type Expert struct {
	Gate, Up, Down Weights
	First, Rows    int
}

// Func is an element-wise function.
type Func struct {
	Kind FuncKind
	// GateBeta and UpBeta belong to Situ.
	GateBeta, UpBeta float32
}

// FuncKind selects a Func.
type FuncKind uint8

// The element-wise functions.
const (
	// Copy is a.
	Copy FuncKind = iota
	// Add is a + b.
	Add
	// Gate is a · sigmoid(b).
	Gate
	// Situ is GateBeta·tanh(a/GateBeta)·sigmoid(a) · UpBeta·tanh(b/UpBeta).
	Situ
	// GeluTanh is the tanh approximation of GELU(a).
	GeluTanh
	// GeluErf is the exact GELU(a).
	GeluErf
)

// Delta is the KDA recurrence of one sequence. With d = State.Cols, for each position and head:
//
//	q = Q / sqrt(ΣQ² + 1e-6) / sqrt(d);  k = K / sqrt(ΣK² + 1e-6)
//	S[i][j] *= exp(LowerBound · sigmoid(Rate[head] · (Forget[i] + Bias[i])))
//	S += k · (sigmoid(Beta[head]) · (V − Sᵀk))ᵀ;  Out = Sᵀq
type Delta struct {
	// Out, Q, K, V and Forget are [positions, heads·d]. The inputs are left as they are.
	Out, Q, K, V, Forget Matrix
	// Beta is [positions, heads].
	Beta Matrix
	// Rate is [1, heads]: the exponential of A_log. Bias is [1, heads·d].
	Rate, Bias Matrix
	LowerBound float32
	// State is [heads·d, d], a row for each key channel, with rows end to end. It is updated.
	State Matrix
}

// Attend sets each head of Out to softmax(Scale · q · Keysᵀ) · Values. It takes no memory that grows with
// the product of queries and keys.
type Attend struct {
	// Q is [queries, Heads·Keys.Cols] and Out is [queries, Heads·Values.Cols].
	Out, Q Matrix
	// Keys and Values have a row for each position. In latent attention they view the same cache.
	Keys, Values Matrix
	Heads        int
	Scale        float32
	// Causal makes the queries the last Q.Rows positions, each seeing itself and those before it.
	Causal bool
}
