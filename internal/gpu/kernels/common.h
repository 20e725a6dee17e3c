// Types and helpers for every kernel.

// A row-major view of floats. The stride counts floats.
struct View {
    DEVICE float* data;
    ulong stride;
};

// Where a thread is. A launch is `item` rows of `group` groups.
struct Place {
    uint lane;
    uint group;
    uint item;
};

// The shared memory of a kernel that needs none.
struct Nothing {
    float unused;
};

enum { GROUP_LANES = 256 };

INLINE uint least(uint a, uint b) { return a < b ? a : b; }

INLINE uint ceil_div(uint a, uint b) { return (a + b - 1) / b; }

INLINE DEVICE float* row_of(CONSTANT View& view, uint row) { return view.data + row * view.stride; }

struct Reduction {
    float lanes[GROUP_LANES];
    float parts[16];
};

struct Sum {
    static INLINE float join(float a, float b) { return a + b; }
};

struct Greatest {
    static INLINE float join(float a, float b) { return fmax(a, b); }
};

// Joins one value from each of GROUP_LANES lanes in a fixed order, and gives every lane the result.
// No kernel uses warp or SIMD-group operations, so none depends on their width.
template <class Op>
INLINE float reduce(SHARED Reduction& shared, uint lane, float value) {
    shared.lanes[lane] = value;
    barrier();
    if (lane < 16) {
        UNROLL for (uint i = 1; i < GROUP_LANES / 16; i++) value = Op::join(value, shared.lanes[i * 16 + lane]);
        shared.parts[lane] = value;
    }
    barrier();
    value = shared.parts[0];
    UNROLL for (uint i = 1; i < 16; i++) value = Op::join(value, shared.parts[i]);
    return value;
}
