// KDA's convolution and recurrence, which walk a sequence's positions in order.

enum { MAX_TAPS = 8 };

struct ConvArgs {
    View x;
    View taps;
    View history;
    uint positions;
    uint cols;
    uint tap_count;
};

// A thread owns a column. Taps and inputs sit at the end of fixed arrays, which keeps them in registers.
INLINE void conv_column(CONSTANT ConvArgs& args, SHARED Nothing&, Place at) {
    uint col = at.group * GROUP_LANES + at.lane, unused = MAX_TAPS - args.tap_count;
    if (col >= args.cols) return;
    float taps[MAX_TAPS] = {}, window[MAX_TAPS] = {};
    UNROLL for (uint i = 0; i < MAX_TAPS; i++) {
        if (i >= unused) taps[i] = row_of(args.taps, i - unused)[col];
        if (i > unused) window[i] = row_of(args.history, i - unused - 1)[col];
    }
    float next = row_of(args.x, 0)[col];
    ROLLED for (uint p = 0; p < args.positions; p++) {
        UNROLL for (uint i = 1; i < MAX_TAPS; i++) window[i - 1] = window[i];
        window[MAX_TAPS - 1] = next;
        next = row_of(args.x, least(p + 1, args.positions - 1))[col];
        float sum = 0.0f;
        UNROLL for (uint i = 0; i < MAX_TAPS; i++) {
            if (i >= unused) sum = fma(taps[i], window[i], sum);
        }
        row_of(args.x, p)[col] = sum * sigmoid(sum);
    }
    UNROLL for (uint i = 1; i < MAX_TAPS; i++) {
        if (i > unused) row_of(args.history, i - unused - 1)[col] = window[i];
    }
}

KERNEL(conv, GROUP_LANES, 2, ConvArgs, Nothing, conv_column)

// An item is a head, and a group keeps 32 columns of its state in registers. Each column's keys are dealt to
// 8 threads.
enum { DELTA_COLS = 32, DELTA_PARTS = GROUP_LANES / DELTA_COLS, MAX_HEAD_SIZE = GROUP_LANES, DELTA_KEYS = MAX_HEAD_SIZE / DELTA_PARTS };

struct DeltaArgs {
    View out;
    View q;
    View k;
    View v;
    View forget;
    View beta;
    DEVICE const float* rate;
    DEVICE const float* bias;
    DEVICE float* state;
    uint positions;
    uint head_size;
    float lower_bound;
};

struct DeltaShared {
    float q[MAX_HEAD_SIZE];
    float k[MAX_HEAD_SIZE];
    float decay[MAX_HEAD_SIZE];
    float q_squares[GROUP_LANES];
    float k_squares[GROUP_LANES];
    float recalled[GROUP_LANES];
    float answered[GROUP_LANES];
};

INLINE float sum_of_parts(SHARED const float* parts, uint lane) {
    float sum = 0.0f;
    UNROLL for (uint part = 0; part < DELTA_PARTS; part++) sum += parts[part * DELTA_COLS + lane % DELTA_COLS];
    return sum;
}

// Advances a thread's keys by the position in `shared`, and returns its column's output.
INLINE float delta_step(LOCAL float* state, SHARED DeltaShared& shared, uint lane, uint size, float value, float beta) {
    uint part = lane / DELTA_COLS;
    float q_squares = 0.0f, k_squares = 0.0f, recalled = 0.0f, answered = 0.0f;
    UNROLL for (uint i = 0; i < DELTA_KEYS; i++) {
        uint key = i * DELTA_PARTS + part;
        if (key >= size) break;
        state[i] *= shared.decay[key];
        recalled = fma(state[i], shared.k[key], recalled);
        q_squares = fma(shared.q[key], shared.q[key], q_squares);
        k_squares = fma(shared.k[key], shared.k[key], k_squares);
    }
    shared.q_squares[lane] = q_squares;
    shared.k_squares[lane] = k_squares;
    shared.recalled[lane] = recalled;
    barrier();
    float q_scale = 1.0f / sqrt((sum_of_parts(shared.q_squares, lane) + 1e-6f) * float(size));
    float k_scale = 1.0f / sqrt(sum_of_parts(shared.k_squares, lane) + 1e-6f);
    float change = beta * fma(-k_scale, sum_of_parts(shared.recalled, lane), value) * k_scale;
    UNROLL for (uint i = 0; i < DELTA_KEYS; i++) {
        uint key = i * DELTA_PARTS + part;
        if (key >= size) break;
        state[i] = fma(shared.k[key], change, state[i]);
        answered = fma(state[i], shared.q[key], answered);
    }
    shared.answered[lane] = answered;
    barrier();
    return sum_of_parts(shared.answered, lane) * q_scale;
}

INLINE void delta_columns(CONSTANT DeltaArgs& args, SHARED DeltaShared& shared, Place at) {
    uint size = args.head_size, head = at.item * size, part = at.lane / DELTA_COLS;
    uint own_col = at.group * DELTA_COLS + at.lane % DELTA_COLS, col = least(own_col, size - 1);
    DEVICE float* stored = args.state + ulong(head + part) * size + col;
    float state[DELTA_KEYS] = {};
    UNROLL for (uint i = 0; i < DELTA_KEYS; i++) {
        if (i * DELTA_PARTS + part < size) state[i] = stored[i * DELTA_PARTS * size];
    }
    ROLLED for (uint p = 0; p < args.positions; p++) {
        float value = row_of(args.v, p)[head + col], beta = row_of(args.beta, p)[at.item];
        if (at.lane < size) {
            uint channel = head + at.lane;
            shared.q[at.lane] = row_of(args.q, p)[channel];
            shared.k[at.lane] = row_of(args.k, p)[channel];
            float forget = args.rate[at.item] * (row_of(args.forget, p)[channel] + args.bias[channel]);
            shared.decay[at.lane] = exponential(args.lower_bound * sigmoid(forget));
        }
        barrier();
        float out = delta_step(state, shared, at.lane, size, value, sigmoid(beta));
        if (part == 0 && own_col < size) row_of(args.out, p)[head + col] = out;
    }
    UNROLL for (uint i = 0; i < DELTA_KEYS; i++) {
        if (i * DELTA_PARTS + part < size && own_col < size) stored[i * DELTA_PARTS * size] = state[i];
    }
}

KERNEL(delta, GROUP_LANES, 2, DeltaArgs, DeltaShared, delta_columns)
