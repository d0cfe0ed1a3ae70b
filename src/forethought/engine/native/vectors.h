// What the kernels share. They use AVX-512 with VNNI, and are built twice: with and without its BF16 instructions.

#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef WITH_BF16
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma,avx512bf16")))
#else
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma")))
#endif
#define INLINE static inline __attribute__((always_inline)) KERNEL
#define UNROLL _Pragma("GCC unroll 32")

typedef uint16_t bf16;

INLINE long min(long a, long b) { return a < b ? a : b; }
INLINE long ceil_div(long a, long b) { return (a + b - 1) / b; }
INLINE __mmask16 first_lanes(long count) { return count >= 16 ? 0xFFFF : count <= 0 ? 0 : (1 << count) - 1; }
INLINE __m512 widen(__m256i x) { return (__m512)_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16); }

// A 32-bit word holds a pair of bfloat16, and is multiplied in PARTS: whole, or as one float32 after the other.
// `dot_bf16` adds to each lane of `acc` the product of that lane's part in `a` and in `b`.
#ifdef WITH_BF16
enum { PARTS = 1 };
INLINE __m512i part(__m512i pairs, int which) { return pairs; }
INLINE void store_parts(uint32_t *out, __m512i pairs) { _mm512_storeu_si512(out, pairs); }
INLINE __m512 dot_bf16(__m512 acc, __m512i a, __m512i b) { return _mm512_dpbf16_ps(acc, (__m512bh)a, (__m512bh)b); }
INLINE __m256i narrow(__m512 x) { return (__m256i)_mm512_cvtneps_pbh(x); }
INLINE __m512i narrow_two(__m512 high, __m512 low) { return (__m512i)_mm512_cvtne2ps_pbh(high, low); }
#else
enum { PARTS = 2 };
INLINE __m512i part(__m512i pairs, int which) { return which ? _mm512_and_si512(pairs, _mm512_set1_epi32(0xFFFF0000)) : _mm512_slli_epi32(pairs, 16); }
INLINE void store_parts(uint32_t *out, __m512i pairs) {
    _mm512_storeu_ps(out, widen(_mm512_castsi512_si256(pairs)));
    _mm512_storeu_ps(out + 16, widen(_mm512_extracti64x4_epi64(pairs, 1)));
}
INLINE __m512 dot_bf16(__m512 acc, __m512i a, __m512i b) { return _mm512_fmadd_ps((__m512)a, (__m512)b, acc); }
INLINE __m256i narrow(__m512 x) {  // to the nearest, and ties to even
    __v16su bits = (__v16su)x;
    return _mm512_cvtepi32_epi16((__m512i)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16));
}
INLINE __m512i narrow_two(__m512 high, __m512 low) { return _mm512_inserti64x4(_mm512_castsi256_si512(narrow(low)), narrow(high), 1); }
#endif

// Written as assembly because GCC spills the accumulators around the intrinsic.
INLINE __m512 dot_int8(__m512 acc, __m512i unsigned_bytes, __m512i signed_bytes) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(acc) : "v"(unsigned_bytes), "v"(signed_bytes));
    return acc;
}

INLINE void transpose(__m512i r[16]) {
    __m512i t[16];
    UNROLL for (int i = 0; i < 16; i += 2) t[i] = _mm512_unpacklo_epi32(r[i], r[i + 1]), t[i + 1] = _mm512_unpackhi_epi32(r[i], r[i + 1]);
    UNROLL for (int i = 0; i < 16; i += 4)
        UNROLL for (int j = 0; j < 2; j++)
            r[i + 2 * j] = _mm512_unpacklo_epi64(t[i + j], t[i + j + 2]), r[i + 2 * j + 1] = _mm512_unpackhi_epi64(t[i + j], t[i + j + 2]);
    UNROLL for (int i = 0; i < 16; i++)
        if (!(i & 4)) t[i] = _mm512_shuffle_i32x4(r[i], r[i + 4], 0x88), t[i + 4] = _mm512_shuffle_i32x4(r[i], r[i + 4], 0xDD);
    UNROLL for (int i = 0; i < 8; i++) r[i] = _mm512_shuffle_i32x4(t[i], t[i + 8], 0x88), r[i + 8] = _mm512_shuffle_i32x4(t[i], t[i + 8], 0xDD);
}

// 2 to the power of each lane, to 5 significant digits. It is 0 below 2^-80, as subnormal numbers are very slow.
INLINE __m512 exp2_lanes(__m512 x) {
    __m512 whole = _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT), f = x - whole;
    __m512 near = 1 + f * (0.6931472f + f * (0.2402265f + f * (0.0555041f + f * (0.0096181f + f * 0.0013334f))));
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, _mm512_set1_ps(-80), _CMP_NLT_UQ), near, whole);
}
