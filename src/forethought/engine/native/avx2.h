// The vector operations in AVX2. avx512.h has the same, and says what they do.

#define KERNEL __attribute__((target("avx2,fma")))
#define V(name) _mm256_##name

enum { LANES = 8, REGISTERS = 16, PARTS = 2 };
typedef __m256 Floats;
typedef __m256i Words;

INLINE Words first_lanes(long count) { return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)); }
INLINE Words load_words(const void *x) { return _mm256_loadu_si256(x); }
INLINE void store_words(void *out, Words x) { _mm256_storeu_si256(out, x); }
INLINE Words load_some_words(const void *x, long count) { return _mm256_maskload_epi32(x, first_lanes(count)); }
INLINE void store_some_words(void *out, long count, Words x) {
    if (count >= LANES) store_words(out, x);  // a masked store is very slow on AMD
    else _mm256_maskstore_epi32(out, first_lanes(count), x);
}

INLINE Floats widen(__m128i x) { return (Floats)_mm256_slli_epi32(_mm256_cvtepu16_epi32(x), 16); }
INLINE Words unweave(Words x) { return _mm256_permute4x64_epi64(x, 0xD8); }
INLINE Words upper_halves(Floats x) {  // to the nearest, and ties to even
    __v8su bits = (__v8su)x;
    return (Words)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}
INLINE Words narrow_two(Floats high, Floats low) { return unweave(_mm256_packus_epi32(upper_halves(low), upper_halves(high))); }
INLINE __m128i narrow(Floats x) { return _mm256_castsi256_si128(narrow_two(x, x)); }

INLINE Floats load_bf16(const bf16 *x, long count) {
    if (count >= LANES) return widen(_mm_loadu_si128((const __m128i *)x));
    __m128i some = _mm_setzero_si128();
    if (count > 0) memcpy(&some, x, 2 * count);
    return widen(some);
}
INLINE void store_bf16(bf16 *out, long count, Floats x) {
    __m128i narrowed = narrow(x);
    if (count >= LANES) _mm_storeu_si128((__m128i *)out, narrowed);
    else if (count > 0) memcpy(out, &narrowed, 2 * count);
}
INLINE void store_bytes(int8_t *out, Words x) {
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
    _mm_storel_epi64((__m128i *)out, _mm_packs_epi16(halves, halves));
}

INLINE Words part(Words pairs, int which) { return which ? _mm256_slli_epi32(_mm256_srli_epi32(pairs, 16), 16) : _mm256_slli_epi32(pairs, 16); }
INLINE void store_parts(uint32_t *out, Words pairs) {
    store_words(out, (Words)widen(_mm256_castsi256_si128(pairs)));
    store_words(out + LANES, (Words)widen(_mm256_extracti128_si256(pairs, 1)));
}
INLINE Floats dot_bf16(Floats acc, Words a, Words b) { return _mm256_fmadd_ps((Floats)a, (Floats)b, acc); }

INLINE void transpose(Words r[8]) {
    Words t[8], u[8];
    UNROLL for (int i = 0; i < 8; i += 2) t[i] = _mm256_unpacklo_epi32(r[i], r[i + 1]), t[i + 1] = _mm256_unpackhi_epi32(r[i], r[i + 1]);
    UNROLL for (int i = 0; i < 8; i += 4)
        UNROLL for (int j = 0; j < 2; j++)
            u[i + 2 * j] = _mm256_unpacklo_epi64(t[i + j], t[i + j + 2]), u[i + 2 * j + 1] = _mm256_unpackhi_epi64(t[i + j], t[i + j + 2]);
    UNROLL for (int i = 0; i < 4; i++) r[i] = _mm256_permute2x128_si256(u[i], u[i + 4], 0x20), r[i + 4] = _mm256_permute2x128_si256(u[i], u[i + 4], 0x31);
}

INLINE float sum_of(Floats x) { return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7])); }
INLINE float max_of(Floats x) {
    x = _mm256_max_ps(x, _mm256_permute2f128_ps(x, x, 1));
    x = _mm256_max_ps(x, _mm256_permute_ps(x, 0x4E));
    return _mm256_max_ps(x, _mm256_permute_ps(x, 0xB1))[0];
}
INLINE int32_t integer_sum_of(Words x) {
    int32_t sum = 0;
    UNROLL for (int i = 0; i < LANES; i++) sum += ((__v8si)x)[i];
    return sum;
}
INLINE int any_above(Floats x, Floats bound) { return _mm256_movemask_ps(_mm256_cmp_ps(x, bound, _CMP_GT_OQ)); }
INLINE Floats magnitude(Floats x) { return _mm256_andnot_ps(_mm256_set1_ps(-0.0f), x); }
INLINE Floats nearest(Floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT); }
INLINE Floats product_where(uint32_t bits, Floats a, Floats b, Floats otherwise) {
    Words signs = _mm256_sllv_epi32(_mm256_set1_epi32(bits), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
    return _mm256_blendv_ps(otherwise, a * b, (Floats)signs);
}

INLINE Floats scaled_unless_below(Floats x, float least, Floats value, Floats power) {
    Words exponent = _mm256_cvtps_epi32(_mm256_min_ps(power, _mm256_set1_ps(128)) + 127);  // 128 gives infinity
    return _mm256_and_ps(_mm256_cmp_ps(x, _mm256_set1_ps(least), _CMP_NLT_UQ), value * (Floats)_mm256_slli_epi32(exponent, 23));
}

INLINE Floats sums_of_four(Floats a) {
    a += _mm256_permute_ps(a, 0xB1);
    return a + _mm256_permute2f128_ps(a, a, 1);
}

INLINE Floats hadamard(Floats a) {
    Floats b;
    b = _mm256_permute_ps(a, 0xB1), a = _mm256_blend_ps(a + b, b - a, 0xAA);
    b = _mm256_permute_ps(a, 0x4E), a = _mm256_blend_ps(a + b, b - a, 0xCC);
    b = _mm256_permute2f128_ps(a, a, 1);
    return _mm256_blend_ps(a + b, b - a, 0xF0);
}
