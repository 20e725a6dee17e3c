// Matrix products, out = x · Wᵀ.
//
// Every kernel here sums in one order. A row is cut into chunks of 16 columns, dealt in turn to 32 strands.
// A strand is one chain of fused multiply-adds from zero, and the strands' sums are added in order. With few
// tokens each strand has a thread, so that neighbours read neighbouring bytes. With many, a thread walks the
// strands one after another, which costs a second set of accumulators.

enum { PRODUCT_LANES = 128, MAX_PRODUCTS = 64 };

struct Product {
    StoredMatrix w;
    DEVICE const float* x;
    DEVICE float* out;
    // If not null, the row of x for each token.
    DEVICE const uint* sources;
    uint tokens;
    uint out_stride;
};

// One launch computes a table of products, an item each.
struct ProductArgs {
    uint cols;
    uint x_stride;
    Product products[MAX_PRODUCTS];
};

// A token past the end stands in for the last one, so that only stores need a guard. So does a row.
INLINE DEVICE const float* input_row(CONSTANT ProductArgs& args, CONSTANT Product& product, uint token) {
    token = least(token, product.tokens - 1);
    if (product.sources) token = product.sources[token];
    return product.x + ulong(token) * args.x_stride;
}

// Few tokens: bound by the memory's rate.

enum { STRIP_TEAMS = PRODUCT_LANES / STRANDS, TEAM_ROWS = 4, STRIP_ROWS = STRIP_TEAMS * TEAM_ROWS };

template <uint TOKENS>
struct StrandSums {
    float sums[TOKENS * STRIP_ROWS][STRANDS + 1];
};

// Sums a strand from its first column on, by vector loads. AHEAD loads each chunk during the one before, which
// pays only where there are registers to spare and little to compute.
template <class Format, uint TOKENS, bool AHEAD>
struct AlignedStrand {
    static INLINE void add_chunk(LOCAL float* sums, LOCAL const Block<Format>& block, LOCAL typename Format::Row* rows, DEVICE const float* LOCAL const* x, uint col) {
        UNROLL for (uint part = 0; part < 2; part++) {
            float in[TOKENS][8];
            UNROLL for (uint t = 0; t < TOKENS; t++) {
                spread(in[t], load_float4(x[t] + col + part * 8));
                spread(in[t] + 4, load_float4(x[t] + col + part * 8 + 4));
            }
            UNROLL for (uint r = 0; r < TEAM_ROWS; r++) {
                float w[8];
                Format::decode(w, block.octets[part][r], rows[r], col + part * 8);
                UNROLL for (uint k = 0; k < 8; k++) {
                    UNROLL for (uint t = 0; t < TOKENS; t++) sums[t * TEAM_ROWS + r] = fma(w[k], in[t][k], sums[t * TEAM_ROWS + r]);
                }
            }
        }
    }

    static INLINE void sum(LOCAL float* sums, LOCAL typename Format::Row* rows, DEVICE const float* LOCAL const* x, uint col, uint cols) {
        Block<Format> block, next;
        if (AHEAD && col < cols) load_block(next, rows, col);
        ROLLED for (; col < cols; col += STRANDS * CHUNK) {
            if (AHEAD) {
                block = next;
                if (col + STRANDS * CHUNK < cols) load_block(next, rows, col + STRANDS * CHUNK);
            } else {
                load_block(block, rows, col);
            }
            add_chunk(sums, block, rows, x, col);
        }
    }
};

// The same for any alignment and any number of columns.
template <class Format, uint TOKENS>
struct RaggedStrand {
    static INLINE void sum(LOCAL float* sums, LOCAL typename Format::Row* rows, DEVICE const float* LOCAL const* x, uint col, uint cols) {
        ROLLED for (; col < cols; col += col % CHUNK == CHUNK - 1 ? (STRANDS - 1) * CHUNK + 1 : 1) {
            UNROLL for (uint r = 0; r < TEAM_ROWS; r++) {
                float w = Format::at(rows[r], col);
                UNROLL for (uint t = 0; t < TOKENS; t++) sums[t * TEAM_ROWS + r] = fma(w, x[t][col], sums[t * TEAM_ROWS + r]);
            }
        }
    }
};

template <class Format, class Strand, uint TOKENS>
INLINE void product_strip(CONSTANT ProductArgs& args, SHARED StrandSums<TOKENS>& shared, Place at) {
    CONSTANT Product& product = args.products[at.item];
    uint token_groups = ceil_div(product.tokens, TOKENS);
    uint first_token = at.group % token_groups * TOKENS, first_row = at.group / token_groups * STRIP_ROWS;
    if (first_row >= product.w.rows) return;

    // Each 32 lanes are 8 strands of every team, so the teams share their loads of x.
    uint strand = at.lane % 8 + at.lane / 32 * 8, team = at.lane / 8 % STRIP_TEAMS;
    typename Format::Row rows[TEAM_ROWS];
    DEVICE const float* x[TOKENS];
    float sums[TOKENS * TEAM_ROWS] = {};
    UNROLL for (uint r = 0; r < TEAM_ROWS; r++) rows[r] = Format::row(product.w, least(first_row + team * TEAM_ROWS + r, product.w.rows - 1));
    UNROLL for (uint t = 0; t < TOKENS; t++) x[t] = input_row(args, product, first_token + t);
    Strand::sum(sums, rows, x, strand * CHUNK, args.cols);

    UNROLL for (uint t = 0; t < TOKENS; t++) {
        UNROLL for (uint r = 0; r < TEAM_ROWS; r++) shared.sums[t * STRIP_ROWS + team * TEAM_ROWS + r][strand] = sums[t * TEAM_ROWS + r];
    }
    barrier();
    uint token = first_token + at.lane / STRIP_ROWS, row = first_row + at.lane % STRIP_ROWS;
    if (at.lane >= TOKENS * STRIP_ROWS || token >= product.tokens || row >= product.w.rows) return;
    float total = 0.0f;
    UNROLL for (uint s = 0; s < STRANDS; s++) total += shared.sums[at.lane][s];
    product.out[ulong(token) * product.out_stride + row] = total;
}

// Many tokens: bound by arithmetic. A group computes BANDS·32 tokens by 128 rows, a chunk at a time, and each
// thread BANDS·4 tokens by 8 rows.

enum { TILE_ROWS = 128, BAND_TOKENS = 32 };

// One chunk of both operands, a line for each column. The padding spreads stores over the memory banks.
template <uint BANDS>
struct alignas(16) Tile {
    float w[2][8 * TILE_ROWS + 16];
    float x[4][4 * BANDS * BAND_TOKENS + 8];
};

// While one tile is multiplied the other is filled.
template <uint BANDS>
struct Tiles {
    Tile<BANDS> pair[2];
};

// A thread's share of filling tiles: 8 columns of two rows, and 4 columns of a token from each band.
template <class Format, uint BANDS>
struct Feed {
    typename Format::Row rows[2];
    DEVICE const float* x[BANDS];
    typename Format::Octet stored[2];
    float4 in[BANDS];
};

template <class Format, uint BANDS>
INLINE void fetch(LOCAL Feed<Format, BANDS>& feed, uint chunk, uint lane) {
    UNROLL for (uint r = 0; r < 2; r++) feed.stored[r] = Format::load(feed.rows[r], chunk * CHUNK + lane % 2 * 8);
    UNROLL for (uint b = 0; b < BANDS; b++) feed.in[b] = load_float4(feed.x[b] + chunk * CHUNK + lane % 4 * 4);
}

template <class Format, uint BANDS>
INLINE void fill(SHARED Tile<BANDS>& tile, LOCAL Feed<Format, BANDS>& feed, uint chunk, uint lane) {
    float values[8];
    UNROLL for (uint r = 0; r < 2; r++) {
        Format::decode(values, feed.stored[r], feed.rows[r], chunk * CHUNK + lane % 2 * 8);
        UNROLL for (uint k = 0; k < 8; k++) tile.w[lane % 2][k * TILE_ROWS + r * (TILE_ROWS / 2) + lane / 2] = values[k];
    }
    UNROLL for (uint b = 0; b < BANDS; b++) {
        spread(values, feed.in[b]);
        UNROLL for (uint k = 0; k < 4; k++) tile.x[lane % 4][(k * BANDS + b) * BAND_TOKENS + lane / 4] = values[k];
    }
}

template <uint BANDS>
INLINE void multiply(LOCAL float* sums, SHARED const Tile<BANDS>& tile, uint token, uint row) {
    UNROLL for (uint k = 0; k < CHUNK; k++) {
        float w[8], in[4 * BANDS];
        UNROLL for (uint r = 0; r < 2; r++) spread(w + 4 * r, *(SHARED const float4*)&tile.w[k / 8][k % 8 * TILE_ROWS + r * (TILE_ROWS / 2) + row]);
        UNROLL for (uint b = 0; b < BANDS; b++) spread(in + 4 * b, *(SHARED const float4*)&tile.x[k / 4][(k % 4 * BANDS + b) * BAND_TOKENS + token]);
        UNROLL for (uint t = 0; t < 4 * BANDS; t++) {
            UNROLL for (uint r = 0; r < 8; r++) sums[t * 8 + r] = fma(w[r], in[t], sums[t * 8 + r]);
        }
    }
}

template <class Format, uint BANDS>
INLINE void product_tile(CONSTANT ProductArgs& args, SHARED Tiles<BANDS>& shared, Place at) {
    CONSTANT Product& product = args.products[at.item];
    uint token_groups = ceil_div(product.tokens, BANDS * BAND_TOKENS);
    uint first_token = at.group % token_groups * (BANDS * BAND_TOKENS), first_row = at.group / token_groups * TILE_ROWS;
    if (first_row >= product.w.rows) return;

    Feed<Format, BANDS> feed;
    UNROLL for (uint r = 0; r < 2; r++) feed.rows[r] = Format::row(product.w, least(first_row + r * (TILE_ROWS / 2) + at.lane / 2, product.w.rows - 1));
    UNROLL for (uint b = 0; b < BANDS; b++) feed.x[b] = input_row(args, product, first_token + b * BAND_TOKENS + at.lane / 4);
    // Neighbouring lanes read the same words of either operand, which halves the traffic to shared memory.
    uint token = (at.lane % 2 + at.lane / 32 * 2) * 4, row = at.lane / 2 % 16 * 4;
    float sums[BANDS * 32] = {}, totals[BANDS * 32] = {};

    uint chunks = args.cols / CHUNK, chunk = 0;
    fetch(feed, chunk, at.lane);
    ROLLED for (uint done = 0; done < chunks; done++) {
        SHARED Tile<BANDS>& tile = shared.pair[done % 2];
        fill(tile, feed, chunk, at.lane);
        barrier();
        bool strand_ends = chunk + STRANDS >= chunks;
        chunk = strand_ends ? chunk % STRANDS + 1 : chunk + STRANDS;
        fetch(feed, least(chunk, chunks - 1), at.lane);
        multiply(sums, tile, token, row);
        if (strand_ends) {
            UNROLL for (uint r = 0; r < 2; r++) Format::rewind(feed.rows[r]);
            UNROLL for (uint i = 0; i < BANDS * 32; i++) {
                totals[i] += sums[i];
                sums[i] = 0.0f;
            }
        }
    }

    UNROLL for (uint t = 0; t < 4 * BANDS; t++) {
        uint out_token = first_token + t / 4 * BAND_TOKENS + token + t % 4;
        DEVICE float* out = product.out + ulong(out_token) * product.out_stride;
        UNROLL for (uint r = 0; r < 8; r++) {
            uint out_row = first_row + r / 4 * (TILE_ROWS / 2) + row + r % 4;
            if (out_token < product.tokens && out_row < product.w.rows) out[out_row] = totals[t * 8 + r];
        }
    }
}

#define PRODUCT_KERNELS(name, Format, AHEAD) \
    KERNEL(name##_one, PRODUCT_LANES, 4, ProductArgs, StrandSums<1>, product_strip<Format, AlignedStrand<Format, 1, AHEAD>, 1>) \
    KERNEL(name##_few, PRODUCT_LANES, 3, ProductArgs, StrandSums<4>, product_strip<Format, AlignedStrand<Format, 4, false>, 4>) \
    KERNEL(name##_ragged, PRODUCT_LANES, 3, ProductArgs, StrandSums<4>, product_strip<Format, RaggedStrand<Format, 4>, 4>) \
    KERNEL(name##_tile, PRODUCT_LANES, 3, ProductArgs, Tiles<1>, product_tile<Format, 1>) \
    KERNEL(name##_wide_tile, PRODUCT_LANES, 2, ProductArgs, Tiles<2>, product_tile<Format, 2>)

PRODUCT_KERNELS(bf16, BF16, true)
PRODUCT_KERNELS(mxfp4, MXFP4, false)
PRODUCT_KERNELS(packed, Packed, false)
PRODUCT_KERNELS(f32, F32, false)
