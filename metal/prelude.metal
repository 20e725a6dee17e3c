// What the shared kernel bodies need from Metal's language. Its counterpart is internal/cuda/prelude.cuh.

#include <metal_stdlib>

#pragma STDC FP_CONTRACT OFF

// Only these names come out of namespace metal, so that no other can collide with ours.
using metal::fabs;
using metal::fma;
using metal::fmax;
using metal::fmin;
using metal::rint;
using metal::sqrt;

#define DEVICE device
#define CONSTANT constant
#define SHARED threadgroup
#define LOCAL thread

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")
#define UNROLL_BY_4 _Pragma("clang loop unroll_count(4)")
#define ROLLED _Pragma("clang loop unroll(disable)")

#define KERNEL(name, lanes, resident, Args, Shared, ...) \
    [[max_total_threads_per_threadgroup(lanes)]] kernel void name##_kernel( \
        constant Args& args [[buffer(0)]], \
        uint2 lane [[thread_position_in_threadgroup]], \
        uint2 group [[threadgroup_position_in_grid]]) { \
        threadgroup Shared shared; \
        Place at = {lane.x, group.x, group.y}; \
        __VA_ARGS__(args, shared, at); \
    }

INLINE void barrier() { metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup); }

INLINE float bits_to_float(uint bits) { return as_type<float>(bits); }

// Loads aligned to 4 bytes: streamed weights lie where their file put them.
INLINE uint load_uint(device const uchar* p) { return *(device const uint*)p; }
INLINE uint2 load_uint2(device const uchar* p) { return uint2(*(device const packed_uint2*)p); }
INLINE uint4 load_uint4(device const uchar* p) { return uint4(*(device const packed_uint4*)p); }
INLINE float4 load_float4(device const float* p) { return float4(*(device const packed_float4*)p); }

// Both float16 halves of a word, times 2¹⁴.
INLINE float2 scaled_halves(uint word) { return float2(as_type<half2>(word) * half(16384.0f)); }
