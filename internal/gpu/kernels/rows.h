// Kernels in which a group reduces a whole row.

// With one token a single group does all the work, so a lane loads several columns before it uses any.
enum { BATCH = 14, BATCH_COLS = BATCH * GROUP_LANES };

INLINE void load_batch(LOCAL float* out, DEVICE const float* row, uint first, uint cols) {
    UNROLL for (uint i = 0; i < BATCH; i++) out[i] = first + i * GROUP_LANES < cols ? row[first + i * GROUP_LANES] : 0.0f;
}

INLINE void store_batch(DEVICE float* row, LOCAL const float* values, uint first, uint cols) {
    UNROLL for (uint i = 0; i < BATCH; i++) {
        if (first + i * GROUP_LANES < cols) row[first + i * GROUP_LANES] = values[i];
    }
}

INLINE float inverse_rms(SHARED Reduction& shared, uint lane, float squares, uint cols, float eps) {
    return 1.0f / sqrt(reduce<Sum>(shared, lane, squares) / float(cols) + eps);
}

// A group normalizes one of a row's runs of `cols` columns.
struct NormArgs {
    View out;
    View x;
    DEVICE const float* weight;
    uint cols;
    uint runs;
    float eps;
};

INLINE void norm_run(CONSTANT NormArgs& args, SHARED Reduction& shared, Place at) {
    uint row = at.group / args.runs, start = at.group % args.runs * args.cols;
    DEVICE const float* x = row_of(args.x, row) + start;
    float values[BATCH], weights[BATCH], squares = 0.0f;
    for (uint col = at.lane; col < args.cols; col += BATCH_COLS) {
        load_batch(values, x, col, args.cols);
        UNROLL for (uint i = 0; i < BATCH; i++) squares = fma(values[i], values[i], squares);
    }
    float scale = inverse_rms(shared, at.lane, squares, args.cols, args.eps);
    for (uint col = at.lane; col < args.cols; col += BATCH_COLS) {
        load_batch(values, x, col, args.cols);
        load_batch(weights, args.weight, col, args.cols);
        UNROLL for (uint i = 0; i < BATCH; i++) values[i] = values[i] * scale * weights[i];
        store_batch(row_of(args.out, row) + start, values, col, args.cols);
    }
}

KERNEL(norm, GROUP_LANES, 2, NormArgs, Reduction, norm_run)

enum { MAX_MIX_INPUTS = 128 };

struct MixArgs {
    View out;
    DEVICE const float* norm;
    DEVICE const float* proj;
    uint cols;
    uint count;
    float eps;
    View inputs[MAX_MIX_INPUTS];
};

struct MixScores {
    Reduction reduction;
    float scores[MAX_MIX_INPUTS];
};

INLINE float mix_score(CONSTANT MixArgs& args, SHARED Reduction& shared, uint lane, DEVICE const float* x) {
    float squares = 0.0f, projected = 0.0f;
    for (uint col = lane; col < args.cols; col += BATCH_COLS) {
        float values[BATCH], weights[BATCH], proj[BATCH];
        load_batch(values, x, col, args.cols);
        load_batch(weights, args.norm, col, args.cols);
        load_batch(proj, args.proj, col, args.cols);
        UNROLL for (uint i = 0; i < BATCH; i++) {
            squares = fma(values[i], values[i], squares);
            projected = fma(values[i] * weights[i], proj[i], projected);
        }
    }
    float scale = inverse_rms(shared, lane, squares, args.cols, args.eps);
    return reduce<Sum>(shared, lane, projected) * scale;
}

INLINE void mix_row(CONSTANT MixArgs& args, SHARED MixScores& shared, Place at) {
    float greatest = 0.0f, total = 0.0f;
    for (uint n = 0; n < args.count; n++) {
        float score = mix_score(args, shared.reduction, at.lane, row_of(args.inputs[n], at.group));
        greatest = n == 0 ? score : fmax(greatest, score);
        if (at.lane == 0) shared.scores[n] = score;
    }
    barrier();
    for (uint n = 0; n < args.count; n++) total += exponential(shared.scores[n] - greatest);
    for (uint col = at.lane; col < args.cols; col += BATCH_COLS) {
        float sums[BATCH] = {}, values[BATCH];
        for (uint n = 0; n < args.count; n++) {
            load_batch(values, row_of(args.inputs[n], at.group), col, args.cols);
            float share = exponential(shared.scores[n] - greatest) / total;
            UNROLL for (uint i = 0; i < BATCH; i++) sums[i] = fma(share, values[i], sums[i]);
        }
        store_batch(row_of(args.out, at.group), sums, col, args.cols);
    }
}

KERNEL(mix, GROUP_LANES, 2, MixArgs, MixScores, mix_row)

// Replaces rows with the softmax of their scaled values. Item i starts i steps on, and has i·growth more columns.
struct SoftmaxArgs {
    View x;
    uint cols;
    uint x_step;
    uint growth;
    float scale;
};

INLINE void softmax_row(CONSTANT SoftmaxArgs& args, SHARED Reduction& shared, Place at) {
    DEVICE float* x = row_of(args.x, at.group) + ulong(at.item) * args.x_step;
    uint cols = args.cols + at.item * args.growth;
    float greatest = -3.0e38f, total = 0.0f;
    for (uint col = at.lane; col < cols; col += GROUP_LANES) greatest = fmax(greatest, x[col] * args.scale);
    greatest = reduce<Greatest>(shared, at.lane, greatest);
    for (uint col = at.lane; col < cols; col += GROUP_LANES) total += exponential(x[col] * args.scale - greatest);
    total = reduce<Sum>(shared, at.lane, total);
    for (uint col = at.lane; col < cols; col += GROUP_LANES) x[col] = exponential(x[col] * args.scale - greatest) / total;
}

KERNEL(softmax, GROUP_LANES, 2, SoftmaxArgs, Reduction, softmax_row)
