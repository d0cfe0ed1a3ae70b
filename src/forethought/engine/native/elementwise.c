// Steps that take torch several passes over a layer's activations, done in one. Each rounds where torch would.

#include "vectors.h"

enum { WORTH_THREADS = 1 << 15 };

INLINE Floats rounded(Floats x) { return widen(narrow(x)); }

KERNEL void rms_norm(const bf16 *x, long rows, long width, const bf16 *weight, float epsilon, bf16 *out) {
#pragma omp parallel for if (rows * width > WORTH_THREADS)
    for (long start = 0; start < rows * width; start += width) {
        Floats squares = V(setzero_ps)();
        for (long i = 0; i < width; i += LANES) squares += load_bf16(x + start + i, width - i) * load_bf16(x + start + i, width - i);
        float factor = 1 / _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(sum_of(squares) / width + epsilon)));
        for (long i = 0; i < width; i += LANES)
            store_bf16(out + start + i, width - i, load_bf16(weight + i, width - i) * rounded(load_bf16(x + start + i, width - i) * factor));
    }
}

KERNEL void silu_times(bf16 *gate, const bf16 *up, long count) {
#pragma omp parallel for if (count > WORTH_THREADS)
    for (long i = 0; i < count; i += LANES) {
        Floats x = load_bf16(gate + i, count - i);
        store_bf16(gate + i, count - i, rounded(x / (1 + exp2_lanes(x * (float)-M_LOG2E))) * load_bf16(up + i, count - i));
    }
}
