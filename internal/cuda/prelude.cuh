// What the shared kernel bodies need from CUDA C++. Its counterpart is metal/prelude.metal.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

// Address spaces, which CUDA infers.
#define DEVICE
#define CONSTANT const
#define SHARED
#define LOCAL

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")

// Told that only `resident` groups need share a multiprocessor, the compiler spends registers on early loads.
#define KERNEL(name, lanes, resident, Args, Shared, ...) \
    extern "C" __global__ void __launch_bounds__(lanes, resident) name##_kernel(const Args args) { \
        __shared__ Shared shared; \
        Place at = {threadIdx.x, blockIdx.x, blockIdx.y}; \
        __VA_ARGS__(args, shared, at); \
    }

INLINE void barrier() { __syncthreads(); }

INLINE float bits_to_float(uint bits) { return __uint_as_float(bits); }

// Loads of memory that the launch does not write, aligned to their size.
INLINE uint load_uint(const uchar* p) { return __ldg((const uint*)p); }
INLINE uint2 load_uint2(const uchar* p) { return __ldg((const uint2*)p); }
INLINE uint4 load_uint4(const uchar* p) { return __ldg((const uint4*)p); }
INLINE float4 load_float4(const float* p) { return __ldg((const float4*)p); }

// Both float16 halves of a word, times 2¹⁴.
INLINE float2 scaled_halves(uint word) {
    float2 out;
    asm("{ .reg .b32 both; .reg .b16 low, high;"
        " mul.rn.f16x2 both, %2, %3; mov.b32 {low, high}, both; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(out.x), "=f"(out.y)
        : "r"(word), "r"(0x74007400u));
    return out;
}
