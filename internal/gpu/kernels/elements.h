// Kernels in which each thread makes one element. A row takes as many whole groups as it needs.

struct Element {
    uint row;
    uint col;
};

INLINE Element element_at(Place at, uint cols) {
    uint groups = ceil_div(cols, GROUP_LANES);
    Element element = {at.group / groups, at.group % groups * GROUP_LANES + at.lane};
    return element;
}

// The values of compute.FuncKind.
enum { MAP_COPY, MAP_ADD, MAP_GATE, MAP_SITU, MAP_GELU_TANH, MAP_GELU_ERF };

struct MapArgs {
    View out;
    View a;
    View b;
    uint cols;
    uint kind;
    float gate_beta;
    float up_beta;
};

INLINE float capped(float x, float limit) { return limit * hyperbolic_tangent(x / limit); }

INLINE float apply(CONSTANT MapArgs& args, float a, DEVICE const float* b) {
    switch (args.kind) {
    case MAP_ADD: return a + *b;
    case MAP_GATE: return a * sigmoid(*b);
    case MAP_SITU: return capped(a, args.gate_beta) * sigmoid(a) * capped(*b, args.up_beta);
    case MAP_GELU_TANH: return a * sigmoid(1.595769122f * fma(0.044715f * a * a, a, a));
    default: return a * normal_cdf(a);
    }
}

INLINE void map_element(CONSTANT MapArgs& args, SHARED Nothing&, Place at) {
    Element e = element_at(at, args.cols);
    if (e.col >= args.cols) return;
    DEVICE float* out = row_of(args.out, e.row) + e.col;
    DEVICE const float* a = row_of(args.a, e.row) + e.col;
    if (args.kind == MAP_COPY) {
        // As words: copies also carry indices, which look like the denormals that Apple's GPUs flush.
        *(DEVICE uint*)out = *(DEVICE const uint*)a;
    } else {
        *out = apply(args, *a, row_of(args.b, e.row) + e.col);
    }
}

KERNEL(map, GROUP_LANES, 2, MapArgs, Nothing, map_element)

struct RotateArgs {
    View x;
    View turns;
    uint pairs;
    uint turn_pairs;
};

INLINE void rotate_pair(CONSTANT RotateArgs& args, SHARED Nothing&, Place at) {
    Element e = element_at(at, args.pairs);
    if (e.col >= args.pairs) return;
    DEVICE float* x = row_of(args.x, e.row) + 2 * e.col;
    DEVICE const float* turn = row_of(args.turns, e.row) + 2 * (e.col % args.turn_pairs);
    float a = x[0], b = x[1], cosine = turn[0], sine = turn[1];
    x[0] = fma(a, cosine, -(b * sine));
    x[1] = fma(a, sine, b * cosine);
}

KERNEL(rotate, GROUP_LANES, 2, RotateArgs, Nothing, rotate_pair)

struct CombineArgs {
    View out;
    View x;
    DEVICE const uint* index;
    DEVICE const float* weights;
    uint cols;
    uint terms;
};

INLINE void combine_element(CONSTANT CombineArgs& args, SHARED Nothing&, Place at) {
    Element e = element_at(at, args.cols);
    if (e.col >= args.cols) return;
    float sum = 0.0f;
    for (uint k = e.row * args.terms; k < (e.row + 1) * args.terms; k++) sum = fma(args.weights[k], row_of(args.x, args.index[k])[e.col], sum);
    row_of(args.out, e.row)[e.col] = sum;
}

KERNEL(combine, GROUP_LANES, 2, CombineArgs, Nothing, combine_element)
