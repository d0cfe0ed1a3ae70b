// The vector operations in AVX-512. avx2.h has the same.

#ifdef WITH_BF16
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma,avx512bf16")))
#else
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma")))
#endif
#define V(name) _mm512_##name  // an intrinsic that both instruction sets have

enum { LANES = 16, REGISTERS = 32 };
typedef __m512 Floats;
typedef __m512i Words;

INLINE __mmask16 first_lanes(long count) { return count >= 16 ? 0xFFFF : count <= 0 ? 0 : (1 << count) - 1; }
INLINE __m512 widen(__m256i x) { return (__m512)_mm512_slli_epi32(_mm512_cvtepu16_epi32(x), 16); }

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

// With a count, only so many lanes are read or written.
INLINE Words load_words(const void *x) { return _mm512_loadu_si512(x); }
INLINE void store_words(void *out, Words x) { _mm512_storeu_si512(out, x); }
INLINE Words load_some_words(const void *x, long count) { return _mm512_maskz_loadu_epi32(first_lanes(count), x); }
INLINE void store_some_words(void *out, long count, Words x) { _mm512_mask_storeu_epi32(out, first_lanes(count), x); }
INLINE Floats load_bf16(const bf16 *x, long count) { return widen(_mm256_maskz_loadu_epi16(first_lanes(count), x)); }
INLINE void store_bf16(bf16 *out, long count, Floats x) { _mm256_mask_storeu_epi16(out, first_lanes(count), narrow(x)); }
INLINE void store_bytes(int8_t *out, Words x) { _mm_storeu_si128((__m128i *)out, _mm512_cvtsepi32_epi8(x)); }

INLINE float sum_of(Floats x) { return _mm512_reduce_add_ps(x); }
INLINE float max_of(Floats x) { return _mm512_reduce_max_ps(x); }
INLINE int32_t integer_sum_of(Words x) { return _mm512_reduce_add_epi32(x); }
INLINE int any_above(Floats x, Floats bound) { return _mm512_cmp_ps_mask(x, bound, _CMP_GT_OQ); }
INLINE Floats magnitude(Floats x) { return _mm512_abs_ps(x); }
INLINE Floats nearest(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT); }
INLINE Floats product_where(uint32_t bits, Floats a, Floats b, Floats otherwise) { return _mm512_mask_mul_ps(otherwise, bits, a, b); }

// `value` times 2 to the `power`, or 0 where `x` is below `least`.
INLINE Floats scaled_unless_below(Floats x, float least, Floats value, Floats power) {
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, _mm512_set1_ps(least), _CMP_NLT_UQ), value, power);
}

// Undoes the order that `unpacklo_epi16` and `unpackhi_epi16` leave two vectors in, once they are narrowed into one.
INLINE Words unweave(Words x) { return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), x); }

// Of every eight lanes, 0, 1, 4 and 5 each get the sum of those four, and so do 2, 3, 6 and 7.
INLINE Floats sums_of_four(Floats a) {
    a += _mm512_permute_ps(a, 0xB1);
    return a + _mm512_shuffle_f32x4(a, a, 0xB1);
}

INLINE Floats hadamard(Floats a) {
    Floats b;
    b = _mm512_permute_ps(a, 0xB1), a = _mm512_mask_sub_ps(a + b, 0xAAAA, b, a);
    b = _mm512_permute_ps(a, 0x4E), a = _mm512_mask_sub_ps(a + b, 0xCCCC, b, a);
    b = _mm512_shuffle_f32x4(a, a, 0xB1), a = _mm512_mask_sub_ps(a + b, 0xF0F0, b, a);
    b = _mm512_shuffle_f32x4(a, a, 0x4E);
    return _mm512_mask_sub_ps(a + b, 0xFF00, b, a);
}
