// Weighted sums of a matrix's rows, out = x · W, for attention's values and for transposed heads.
// Rows are dealt in turn to 8 chains of fused multiply-adds, whose sums are added in order.

enum { BLEND_CHAINS = 8, BLEND_COLS = 128, BLEND_TOKENS = 8 };

// Item i moves x and out on by i steps of floats and W by i steps of rows, and sums i·growth more rows.
struct BlendArgs {
    StoredMatrix w;
    View x;
    View out;
    uint tokens;
    uint cols;
    uint w_step;
    uint x_step;
    uint out_step;
    uint growth;
};

// Half of a group's tokens at a time, to stay well inside Metal's 32 KiB.
struct ChainSums {
    float sums[BLEND_CHAINS][BLEND_TOKENS / 2 * BLEND_COLS];
};

template <class Format>
INLINE void blend(CONSTANT BlendArgs& args, SHARED ChainSums& shared, Place at) {
    uint token_groups = ceil_div(args.tokens, BLEND_TOKENS);
    uint first_token = at.group % token_groups * BLEND_TOKENS, first_col = at.group / token_groups * BLEND_COLS;
    uint chain = at.lane / 32, col = at.lane % 32, depth = args.w.rows + at.item * args.growth;

    DEVICE const float* x[BLEND_TOKENS];
    UNROLL for (uint t = 0; t < BLEND_TOKENS; t++) x[t] = row_of(args.x, least(first_token + t, args.tokens - 1)) + ulong(at.item) * args.x_step;
    float sums[BLEND_TOKENS][4] = {};
    UNROLL_BY_4 for (uint k = chain; k < depth; k += BLEND_CHAINS) {
        typename Format::Row row = Format::row(args.w, at.item * args.w_step + k);
        float w[4];
        UNROLL for (uint c = 0; c < 4; c++) w[c] = Format::at(row, least(first_col + c * 32 + col, args.cols - 1));
        UNROLL for (uint t = 0; t < BLEND_TOKENS; t++) {
            float weight = x[t][k];
            UNROLL for (uint c = 0; c < 4; c++) sums[t][c] = fma(weight, w[c], sums[t][c]);
        }
    }

    UNROLL for (uint first = 0; first < BLEND_TOKENS; first += BLEND_TOKENS / 2) {
        UNROLL for (uint t = 0; t < BLEND_TOKENS / 2; t++) {
            UNROLL for (uint c = 0; c < 4; c++) shared.sums[chain][t * BLEND_COLS + c * 32 + col] = sums[first + t][c];
        }
        barrier();
        for (uint i = at.lane; i < BLEND_TOKENS / 2 * BLEND_COLS; i += GROUP_LANES) {
            float total = 0.0f;
            UNROLL for (uint c = 0; c < BLEND_CHAINS; c++) total += shared.sums[c][i];
            uint token = first_token + first + i / BLEND_COLS, out_col = first_col + i % BLEND_COLS;
            if (token < args.tokens && out_col < args.cols) row_of(args.out, token)[ulong(at.item) * args.out_step + out_col] = total;
        }
        barrier();
    }
}

KERNEL(bf16_blend, GROUP_LANES, 2, BlendArgs, ChainSums, blend<BF16>)
KERNEL(f32_blend, GROUP_LANES, 2, BlendArgs, ChainSums, blend<F32>)
