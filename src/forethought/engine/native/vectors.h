// What the kernels share. They are written over vectors of LANES words, and are built three times: for AVX2, and for
// AVX-512 with and without its BF16 instructions.
//
// A 32-bit word holds a pair of bfloat16, and is multiplied in PARTS: whole, or as one float32 after the other.
// `dot_bf16` adds to each lane of `acc` the product of that lane's part in `a` and in `b`.

#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) KERNEL
#define UNROLL _Pragma("GCC unroll 32")

typedef uint16_t bf16;

#ifdef WITH_AVX2
#include "avx2.h"
#else
#include "avx512.h"
#endif

INLINE long min(long a, long b) { return a < b ? a : b; }
INLINE long ceil_div(long a, long b) { return (a + b - 1) / b; }

// 2 to the power of each lane, to 5 significant digits. It is 0 below 2^-80, as subnormal numbers are very slow.
INLINE Floats exp2_lanes(Floats x) {
    Floats whole = nearest(x), f = x - whole;
    Floats near = 1 + f * (0.6931472f + f * (0.2402265f + f * (0.0555041f + f * (0.0096181f + f * 0.0013334f))));
    return scaled_unless_below(x, -80, near, whole);
}
