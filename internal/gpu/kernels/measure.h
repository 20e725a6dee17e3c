// Kernels that find the GPU's limits. Each stores its result only if it is one that cannot occur, which
// keeps the compiler from dropping the work.

enum { SCAN_LOADS = 8, BURN_CHAINS = 16 };

struct MeasureArgs {
    DEVICE uchar* data;
    uint rounds;
};

// A group reads SCAN_LOADS · 4 KiB of zeros.
INLINE void scan_memory(CONSTANT MeasureArgs& args, SHARED Nothing&, Place at) {
    DEVICE const uchar* start = args.data + (ulong(at.group) * (SCAN_LOADS * GROUP_LANES) + at.lane) * 16;
    uint seen = 0;
    UNROLL for (uint i = 0; i < SCAN_LOADS; i++) {
        uint4 words = load_uint4(start + i * GROUP_LANES * 16);
        seen |= words.x | words.y | words.z | words.w;
    }
    if (seen != 0) *args.data = 1;
}

KERNEL(scan, GROUP_LANES, 2, MeasureArgs, Nothing, scan_memory)

// A thread does BURN_CHAINS² fused multiply-adds a round.
INLINE void burn_cycles(CONSTANT MeasureArgs& args, SHARED Nothing&, Place at) {
    float chains[BURN_CHAINS], total = 0.0f;
    UNROLL for (uint i = 0; i < BURN_CHAINS; i++) chains[i] = float(at.lane + i);
    ROLLED for (uint done = 0; done < args.rounds; done++) {
        UNROLL for (uint i = 0; i < BURN_CHAINS * BURN_CHAINS; i++) chains[i % BURN_CHAINS] = fma(chains[i % BURN_CHAINS], 0.999f, 0.5f);
    }
    UNROLL for (uint i = 0; i < BURN_CHAINS; i++) total += chains[i];
    if (total < 0.0f) *args.data = 1;
}

KERNEL(burn, GROUP_LANES, 2, MeasureArgs, Nothing, burn_cycles)
