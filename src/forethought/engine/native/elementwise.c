// Steps that take torch several passes over a layer's activations, done in one. Each rounds where torch would.

#include "vectors.h"

enum { WORTH_THREADS = 1 << 15 };

INLINE __m512 load(const bf16 *x, long left) { return widen(_mm256_maskz_loadu_epi16(first_lanes(left), x)); }
INLINE void store(bf16 *x, long left, __m512 value) { _mm256_mask_storeu_epi16(x, first_lanes(left), narrow(value)); }
INLINE __m512 rounded(__m512 x) { return widen(narrow(x)); }

KERNEL void rms_norm(const bf16 *x, long rows, long width, const bf16 *weight, float epsilon, bf16 *out) {
#pragma omp parallel for if (rows * width > WORTH_THREADS)
    for (long start = 0; start < rows * width; start += width) {
        __m512 squares = _mm512_setzero_ps();
        for (long i = 0; i < width; i += 16) squares += load(x + start + i, width - i) * load(x + start + i, width - i);
        float factor = 1 / _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(_mm512_reduce_add_ps(squares) / width + epsilon)));
        for (long i = 0; i < width; i += 16)
            store(out + start + i, width - i, load(weight + i, width - i) * rounded(load(x + start + i, width - i) * factor));
    }
}

KERNEL void silu_times(bf16 *gate, const bf16 *up, long count) {
#pragma omp parallel for if (count > WORTH_THREADS)
    for (long i = 0; i < count; i += 16) {
        __m512 x = load(gate + i, count - i);
        store(gate + i, count - i, rounded(x / (1 + exp2_lanes(x * (float)-M_LOG2E))) * load(up + i, count - i));
    }
}
