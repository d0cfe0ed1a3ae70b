// What the kernels share. They use AVX-512 with BF16 and VNNI, and are called only where the CPU has them.

#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,avx512vnni,fma")))
#define INLINE static inline __attribute__((always_inline)) KERNEL
#define UNROLL _Pragma("GCC unroll 16")

typedef uint16_t bf16;

INLINE long min(long a, long b) { return a < b ? a : b; }
INLINE long ceil_div(long a, long b) { return (a + b - 1) / b; }
INLINE __mmask16 first_lanes(long count) { return count >= 16 ? 0xFFFF : count <= 0 ? 0 : (1 << count) - 1; }
INLINE __m512 widen(__m256i x) { return (__m512)_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16); }
INLINE __m256i narrow(__m512 x) { return (__m256i)_mm512_cvtneps_pbh(x); }

// Each lane of `acc` gains the dot product of that lane's word in `a` and in `b`.
INLINE __m512 dot_bf16(__m512 acc, __m512i a, __m512i b) { return _mm512_dpbf16_ps(acc, (__m512bh)a, (__m512bh)b); }

// Written as assembly because GCC spills the accumulators around the intrinsic.
INLINE __m512 dot_int8(__m512 acc, __m512i unsigned_bytes, __m512i signed_bytes) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(acc) : "v"(unsigned_bytes), "v"(signed_bytes));
    return acc;
}

// 2 to the power of each lane, to 5 significant digits. It is 0 for any very negative number.
INLINE __m512 exp2_lanes(__m512 x) {
    __m512 whole = _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT), f = x - whole;
    __m512 near = 1 + f * (0.6931472f + f * (0.2402265f + f * (0.0555041f + f * (0.0096181f + f * 0.0013334f))));
    return _mm512_scalef_ps(near, whole);
}
