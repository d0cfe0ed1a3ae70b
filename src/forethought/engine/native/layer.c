// A whole decoder layer of Llama's kind in one call. Each step rounds where torch would, so the result is the same.
//
// The weights sweep Python out of the CPU's caches, so that even a small operation of torch between two products is slow.

#include "kernels.h"

enum { WORTH_THREADS = 1 << 15 };

INLINE Floats rounded(Floats x) { return widen(narrow(x)); }

static KERNEL void rms_norm(const bf16 *x, long rows, long width, const bf16 *weight, float epsilon, bf16 *out) {
#pragma omp parallel for if (rows * width > WORTH_THREADS)
    for (long start = 0; start < rows * width; start += width) {
        Floats squares = V(setzero_ps)();
        for (long i = 0; i < width; i += LANES) squares += load_bf16(x + start + i, width - i) * load_bf16(x + start + i, width - i);
        float factor = 1 / _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(sum_of(squares) / width + epsilon)));
        for (long i = 0; i < width; i += LANES)
            store_bf16(out + start + i, width - i, load_bf16(weight + i, width - i) * rounded(load_bf16(x + start + i, width - i) * factor));
    }
}

// Rotary embedding of x[tokens][heads][width], in place. Half of a head's width is a whole number of vectors.
static KERNEL void rotate(bf16 *x, long tokens, long heads, long width, const bf16 *cosines, const bf16 *sines) {
#pragma omp parallel for if (tokens * heads * width > WORTH_THREADS)
    for (long head = 0; head < tokens * heads; head++)
        for (long i = 0; i < width / 2; i += LANES) {
            bf16 *low = x + head * width + i, *high = low + width / 2;
            Floats a = load_bf16(low, LANES), b = load_bf16(high, LANES);
            Floats cosine = load_bf16(cosines + head / heads * width + i, LANES), sine = load_bf16(sines + head / heads * width + i, LANES);
            store_bf16(low, LANES, rounded(a * cosine) - rounded(b * sine));
            store_bf16(high, LANES, rounded(b * cosine) + rounded(a * sine));
        }
}

static KERNEL void silu_times(bf16 *gate, const bf16 *up, long count) {
#pragma omp parallel for if (count > WORTH_THREADS)
    for (long i = 0; i < count; i += LANES) {
        Floats x = load_bf16(gate + i, count - i);
        store_bf16(gate + i, count - i, rounded(x / (1 + exp2_lanes(x * (float)-M_LOG2E))) * load_bf16(up + i, count - i));
    }
}

static KERNEL void add(bf16 *sum, const bf16 *x, long count) {
    for (long i = 0; i < count; i += LANES) store_bf16(sum + i, count - i, load_bf16(sum + i, count - i) + load_bf16(x + i, count - i));
}

// The attention block: from the normed `x` to `out`. `scratch` holds queries and their result, keys and values.
static KERNEL int attention_block(const Layer *l, Attention *c, const bf16 *x, const bf16 *cosines, const bf16 *sines, bf16 *scratch, bf16 *out) {
    long n = c->tokens, queries = l->query.outputs, keys = l->key.outputs;
    bf16 *query = scratch, *key = query + n * queries, *value = key + n * keys;
    if (!(linear(&l->query, x, n, query) && linear(&l->key, x, n, key) && linear(&l->value, x, n, value))) return 0;
    if (l->query_norm) {
        rms_norm(query, n * c->heads, c->width, l->query_norm, l->epsilon, query);
        rms_norm(key, n * c->key_heads, c->width, l->key_norm, l->epsilon, key);
    }
    if (l->rotates) {
        rotate(query, n, c->heads, c->width, cosines, sines);
        rotate(key, n, c->key_heads, c->width, cosines, sines);
    }
    c->query = (Heads){query, c->width, queries}, c->key = (Heads){key, c->width, keys}, c->value = (Heads){value, c->width, keys};
    c->out = value + n * keys;
    return attend(c) && linear(&l->output, c->out, n, out);
}

// The feed-forward block, from the normed `x` back into it.
static KERNEL int feed_forward(const Layer *l, long tokens, bf16 *x, bf16 *scratch) {
    bf16 *gate = scratch, *up = gate + tokens * l->gate.outputs;
    if (!(linear(&l->gate, x, tokens, gate) && linear(&l->up, x, tokens, up))) return 0;
    silu_times(gate, up, tokens * l->gate.outputs);
    return linear(&l->down, gate, tokens, x);
}

KERNEL int decode(const Layer *l, Attention *c, const bf16 *x, const bf16 *cosines, const bf16 *sines, bf16 *out) {
    long n = c->tokens, width = l->query.inputs, heads = l->query.outputs + l->key.outputs;
    bf16 *normed = malloc(sizeof(bf16) * n * (width + 2 * (heads > l->gate.outputs ? heads : l->gate.outputs)));
    if (!normed) return 0;
    rms_norm(x, n, width, l->first_norm, l->epsilon, normed);
    int done = attention_block(l, c, normed, cosines, sines, normed + n * width, out);
    add(out, x, n * width);
    rms_norm(out, n, width, l->second_norm, l->epsilon, normed);
    done = done && feed_forward(l, n, normed, normed + n * width);
    add(out, normed, n * width);
    free(normed);
    return done;
}
