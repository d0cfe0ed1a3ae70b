// Attention over shared segments of the cache, in bfloat16.
//
// Each block of keys is read from memory once, and then serves every query of its segment from the CPU's cache. A
// running softmax (Milakov and Gimelshein, 2018) joins a query's blocks and segments.

#include "vectors.h"

enum { BLOCK = 32, PAIR = 2, MAX_WIDTH = 256 };

typedef struct { int32_t keys, position, first_query, last_query; } Segment;
typedef struct { const bf16 *data; long head_stride, token_stride; } Heads;

// One query head's running softmax. The query's own parts follow it.
typedef struct { __m512 total, top, mixed[]; } State;

// A block of keys and values, laid out in the parts that `dot_bf16` multiplies.
typedef struct {
    __m512i keys[2][MAX_WIDTH / 2 * PARTS];              // [half of the block][part of a pair of dimensions], one key a lane
    __m512i values[BLOCK / 2 * PARTS * MAX_WIDTH / 16];  // [part of a pair of keys][16 dimensions]
    long count;
} Block;

// Gathers a block from the cache. `left` slots remain, this block's included. The next block is fetched a line at a
// time among the other work: asked for all at once, the fetches stall the core and take twice as long.
INLINE void gather(const int vectors, const bf16 *keys, const bf16 *values, const int32_t *slots, long left, Block *block) {
    long count = block->count;
#define AT(cached, k, v) ((cached) + 32 * ((long)slots[k] * vectors + (v)))
#define FETCH(cached, k, v) _mm_prefetch(AT(cached, min((k) + BLOCK, left - 1), v), _MM_HINT_T1)
    for (int v = 0; v < vectors; v++) {
        for (long half = 0; 16 * half < count; half++) {
            __m512i lines[16];
            UNROLL for (int k = 0; k < 16; k++) lines[k] = _mm512_loadu_si512(AT(keys, min(16 * half + k, count - 1), v));
            for (long k = 16 * half; k < min(16 * half + 16, count); k++) FETCH(keys, k, v);
            transpose(lines);
            UNROLL for (int k = 0; k < 16 * PARTS; k++) block->keys[half][16 * PARTS * v + k] = part(lines[k / PARTS], k % PARTS);
        }
        for (long k = 0; k < count; k += 2) {
            __m512i a = _mm512_loadu_si512(AT(values, k, v)), b = _mm512_loadu_si512(AT(values, min(k + 1, count - 1), v));
            FETCH(values, k, v), FETCH(values, k + 1, v);
            UNROLL for (int p = 0; p < PARTS; p++) {
                __m512i *target = block->values + ((k / 2 * PARTS + p) * vectors + v) * 2;
                target[0] = part(_mm512_unpacklo_epi16(a, b), p), target[1] = part(_mm512_unpackhi_epi16(a, b), p);
            }
        }
    }
}

// A query head, and which of a block's keys it may see.
typedef struct { State *state; const uint32_t *query; uint32_t visible; } Reader;

// Each reader's scaled dot products with half of the block's keys. Four sums, so that no instruction waits for the last.
INLINE void score(const int vectors, const int n, const Reader *readers, const Block *block, int half, float scale, __m512 *out) {
    __m512 sums[PAIR][4] = {0};
    if (16 * half < block->count)
        for (int v = 0; v < vectors; v++)
            UNROLL for (int d = 0; d < 16 * PARTS; d++)
                UNROLL for (int r = 0; r < n; r++)
                    sums[r][d % 4] = dot_bf16(sums[r][d % 4], block->keys[half][16 * PARTS * v + d], _mm512_set1_epi32(readers[r].query[16 * PARTS * v + d]));
    UNROLL for (int r = 0; r < n; r++) {
        __m512 sum = (sums[r][0] + sums[r][1]) + (sums[r][2] + sums[r][3]);
        out[r] = _mm512_mask_mul_ps(_mm512_set1_ps(-1e30f), readers[r].visible >> 16 * half, sum, _mm512_set1_ps(scale));
    }
}

// Takes a block into the states of `n` readers. Two at once share each load of the block.
INLINE void absorb(const int vectors, const int n, const Reader *readers, const Block *block, float scale) {
    __m512 low[PAIR], high[PAIR], mixed[PAIR][MAX_WIDTH / 16];
    uint32_t weights[PAIR][BLOCK / 2 * PARTS];
    score(vectors, n, readers, block, 0, scale, low);
    score(vectors, n, readers, block, 1, scale, high);
    UNROLL for (int r = 0; r < n; r++) {
        State *state = readers[r].state;
        UNROLL for (int v = 0; v < 2 * vectors; v++) mixed[r][v] = state->mixed[v];
        // Weights are relative to `top`, which need only be near the true maximum, so it is seldom raised.
        __m512 most = _mm512_max_ps(low[r], high[r]);
        if (_mm512_cmp_ps_mask(most, state->top + 16, _CMP_GT_OQ)) {
            __m512 top = _mm512_set1_ps(_mm512_reduce_max_ps(most)), shrink = exp2_lanes(state->top - top);
            UNROLL for (int v = 0; v < 2 * vectors; v++) mixed[r][v] *= shrink;
            state->total *= shrink, state->top = top;
        }
        __m512i pairs = narrow_two(exp2_lanes(high[r] - state->top), exp2_lanes(low[r] - state->top)), ones = _mm512_set1_epi16(0x3F80);
        store_parts(weights[r], pairs);
        UNROLL for (int p = 0; p < PARTS; p++) state->total = dot_bf16(state->total, part(pairs, p), part(ones, p));
    }
    for (long k = 0; k < ceil_div(block->count, 2) * PARTS; k++)
        UNROLL for (int v = 0; v < 2 * vectors; v++)
            UNROLL for (int r = 0; r < n; r++)
                mixed[r][v] = dot_bf16(mixed[r][v], block->values[k * 2 * vectors + v], _mm512_set1_epi32(weights[r][k]));
    UNROLL for (int r = 0; r < n; r++)
        UNROLL for (int v = 0; v < 2 * vectors; v++) readers[r].state->mixed[v] = mixed[r][v];
}

INLINE void write_out(const int vectors, const State *state, bf16 *out) {
    float inverse = 1 / _mm512_reduce_add_ps(state->total);
    // This undoes the order that interleaving left the lanes in.
    __m512i order = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
    UNROLL for (int v = 0; v < vectors; v++) {
        __m512i both = narrow_two(state->mixed[2 * v + 1] * inverse, state->mixed[2 * v] * inverse);
        _mm512_storeu_si512(out + 32 * v, _mm512_permutexvar_epi64(order, both));
    }
}

typedef struct {
    Heads query, key, value;
    bf16 *cache, *out;  // [2][key heads][capacity][width] and [tokens][heads][width]
    const int64_t *positions, *new_slots;
    const int32_t *slots;
    const Segment *segments;
    long tokens, heads, key_heads, width, capacity, slot_count, segment_count, window;
    float scale;
} Call;

INLINE long state_size(long width) { return sizeof(State) + 4 * width + 2 * PARTS * width; }

INLINE void attend_head(const int vectors, const Call *c, long key_head, char *states) {
    long width = 32 * vectors, share = c->heads / c->key_heads, size = state_size(width);
    bf16 *cached_keys = c->cache + key_head * c->capacity * width;
    bf16 *cached_values = cached_keys + c->key_heads * c->capacity * width;
    for (long t = 0; t < c->tokens; t++) {
        memcpy(cached_keys + c->new_slots[t] * width, c->key.data + key_head * c->key.head_stride + t * c->key.token_stride, 2 * width);
        memcpy(cached_values + c->new_slots[t] * width, c->value.data + key_head * c->value.head_stride + t * c->value.token_stride, 2 * width);
    }
    memset(states, 0, c->tokens * share * size);
    for (long i = 0; i < c->tokens * share; i++) {
        State *state = (State *)(states + i * size);
        const bf16 *query = c->query.data + (key_head * share + i % share) * c->query.head_stride + i / share * c->query.token_stride;
        state->top = _mm512_set1_ps(-1e29f);
        for (int v = 0; v < vectors; v++) store_parts((uint32_t *)&state->mixed[2 * vectors + v * PARTS], _mm512_loadu_si512(query + 32 * v));
    }

    const int32_t *slots = c->slots;
    float scale = c->scale * (float)M_LOG2E;
    for (const Segment *s = c->segments; s < c->segments + c->segment_count; slots += s++->keys)
        for (long done = 0; done < s->keys; done += BLOCK) {
            Block block;
            Reader readers[PAIR];
            int n = 0;
            block.count = min(BLOCK, s->keys - done);
            gather(vectors, cached_keys, cached_values, slots + done, c->slots + c->slot_count - slots - done, &block);
            for (long t = s->first_query; t < s->last_query; t++) {
                long end = c->positions[t] + 1 - s->position - done, begin = end - c->window;
                end = min(end, block.count), begin = begin > 0 ? begin : 0;
                for (long h = 0; h < share && begin < end; h++) {
                    State *state = (State *)(states + (t * share + h) * size);
                    readers[n++] = (Reader){state, (const uint32_t *)&state->mixed[2 * vectors], (1ull << end) - (1ull << begin)};
                    if (n == PAIR) absorb(vectors, PAIR, readers, &block, scale), n = 0;
                }
            }
            if (n) absorb(vectors, 1, readers, &block, scale);
        }
    for (long t = 0; t < c->tokens; t++)
        for (long h = 0; h < share; h++)
            write_out(vectors, (State *)(states + (t * share + h) * size), c->out + (t * c->heads + key_head * share + h) * width);
}

// Stores the new keys and values in the cache, and attends. Returns 0 if memory ran out.
KERNEL int attend(const Call *c) {
    long size = c->tokens * (c->heads / c->key_heads) * state_size(c->width);
    char *scratch = aligned_alloc(64, size * omp_get_max_threads());
    if (!scratch) return 0;
#pragma omp parallel for schedule(dynamic)
    for (long head = 0; head < c->key_heads; head++) {
#define CASE(n) case 32 * n: attend_head(n, c, head, scratch + size * omp_get_thread_num()); break
        switch (c->width) { CASE(1); CASE(2); CASE(3); CASE(4); CASE(8); }
    }
    free(scratch);
    return 1;
}
