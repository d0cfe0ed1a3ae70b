// Attention over shared segments of the cache, in bfloat16.
//
// Each block of keys is read from memory once, and then serves every query of its segment from the CPU's cache. A
// running softmax (Milakov and Gimelshein, 2018) joins a query's blocks and segments.

#include "kernels.h"

enum { PAIRS = 2 * LANES, BLOCK = PAIRS, READERS = 6, MAX_WIDTH = 256 };  // PAIRS is the bfloat16 that a vector holds

// One query head's running softmax. The query's own parts follow it.
typedef struct { Floats total, top, mixed[]; } State;

// A block of keys and values, laid out in the parts that `dot_bf16` multiplies.
typedef struct {
    Words keys[MAX_WIDTH / 2 * PARTS][2];                 // [part of a pair of dimensions][half of the block], one key a lane
    Words values[BLOCK / 2 * PARTS * MAX_WIDTH / LANES];  // [part of a pair of keys][LANES dimensions]
    long count;
} Block;

// Gathers a block from the cache. `left` slots remain, this block's included. The next block is fetched in order,
// a line at a time among the other work: asked for all at once, the fetches stall the core and take twice as long.
INLINE void gather(const int vectors, const bf16 *keys, const bf16 *values, const int32_t *slots, long left, Block *block) {
    long count = block->count, line = 0;
#define AT(cached, k, v) ((cached) + PAIRS * ((long)slots[k] * 2 * vectors + (v)))
#define FETCH() _mm_prefetch(AT(keys, min(count + line / (2 * vectors), left - 1), line % (2 * vectors)), _MM_HINT_T1), line++
    for (int v = 0; v < vectors; v++) {
        for (long half = 0; half < 2; half++) {
            Words lines[LANES];
            UNROLL for (int k = 0; k < LANES; k++) lines[k] = load_words(AT(keys, min(LANES * half + k, count - 1), v));
            for (int k = 0; k < LANES; k++) FETCH();
            transpose(lines);
            UNROLL for (int k = 0; k < LANES * PARTS; k++) block->keys[LANES * PARTS * v + k][half] = part(lines[k / PARTS], k % PARTS);
        }
        for (long k = 0; k < count; k += 2) {
            Words a = load_words(AT(values, k, v)), b = load_words(AT(values, min(k + 1, count - 1), v));
            FETCH();
            FETCH();
            UNROLL for (int p = 0; p < PARTS; p++) {
                Words *target = block->values + ((k / 2 * PARTS + p) * vectors + v) * 2;
                target[0] = part(V(unpacklo_epi16)(a, b), p), target[1] = part(V(unpackhi_epi16)(a, b), p);
            }
        }
    }
}

// A query head, and which of a block's keys it may see.
typedef struct { State *state; const uint32_t *query; uint32_t visible; } Reader;

// Each reader's dot products with the block's keys. Few readers keep several sums, so that no instruction waits for the last.
INLINE void score(const int vectors, const int n, const Reader *readers, const Block *block, Floats out[][2]) {
    const int ways = n == 1 ? 4 : n == 2 ? REGISTERS / 8 : 1;
    Floats sums[READERS][2][4];
    UNROLL for (int r = 0; r < n; r++)
        UNROLL for (int w = 0; w < ways; w++) sums[r][0][w] = sums[r][1][w] = V(setzero_ps)();
    for (int d = 0; d < LANES * PARTS * vectors; d += ways)
        UNROLL for (int w = 0; w < ways; w++)
            UNROLL for (int r = 0; r < n; r++)
                UNROLL for (int half = 0; half < 2; half++)
                    sums[r][half][w] = dot_bf16(sums[r][half][w], block->keys[d + w][half], V(set1_epi32)(readers[r].query[d + w]));
    UNROLL for (int r = 0; r < n; r++)
        UNROLL for (int half = 0; half < 2; half++) {
            out[r][half] = sums[r][half][0];
            UNROLL for (int w = 1; w < ways; w++) out[r][half] += sums[r][half][w];
        }
}

// Turns one reader's scores into weights. They are relative to `top`, which need only be near the true maximum.
INLINE void weigh(const int vectors, const Reader *reader, const Floats scores[2], float scale, uint32_t *weights) {
    State *state = reader->state;
    Floats hidden = V(set1_ps)(-1e30f), factor = V(set1_ps)(scale);
    Floats low = product_where(reader->visible, scores[0], factor, hidden);
    Floats high = product_where(reader->visible >> LANES, scores[1], factor, hidden), most = V(max_ps)(low, high);
    if (any_above(most, state->top + 16)) {
        Floats top = V(set1_ps)(max_of(most)), shrink = exp2_lanes(state->top - top);
        for (int v = 0; v < 2 * vectors; v++) state->mixed[v] *= shrink;
        state->total *= shrink, state->top = top;
    }
    Words pairs = narrow_two(exp2_lanes(high - state->top), exp2_lanes(low - state->top)), ones = V(set1_epi16)(0x3F80);
    store_parts(weights, pairs);
    UNROLL for (int p = 0; p < PARTS; p++) state->total = dot_bf16(state->total, part(pairs, p), part(ones, p));
}

// Takes a block into the states of `n` readers, which share each load of it.
INLINE void absorb(const int vectors, const int n, const Reader *readers, const Block *block, float scale) {
    const int span = vectors % 2 || 4 * n > REGISTERS - 4 ? 2 : 4;  // of a state's vectors, as many as the registers hold
    Floats scores[READERS][2], mixed[READERS][4];
    uint32_t weights[READERS][BLOCK / 2 * PARTS];
    score(vectors, n, readers, block, scores);
    UNROLL for (int r = 0; r < n; r++) weigh(vectors, readers + r, scores[r], scale, weights[r]);
    for (int first = 0; first < 2 * vectors; first += span) {
        UNROLL for (int r = 0; r < n; r++)
            UNROLL for (int v = 0; v < span; v++) mixed[r][v] = readers[r].state->mixed[first + v];
        for (long k = 0; k < ceil_div(block->count, 2) * PARTS; k++)
            UNROLL for (int r = 0; r < n; r++)
                UNROLL for (int v = 0; v < span; v++)
                    mixed[r][v] = dot_bf16(mixed[r][v], block->values[k * 2 * vectors + first + v], V(set1_epi32)(weights[r][k]));
        UNROLL for (int r = 0; r < n; r++)
            UNROLL for (int v = 0; v < span; v++) readers[r].state->mixed[first + v] = mixed[r][v];
    }
}

INLINE void write_out(const int vectors, const State *state, bf16 *out) {
    float inverse = 1 / sum_of(state->total);
    UNROLL for (int v = 0; v < vectors; v++) {
        Words both = narrow_two(state->mixed[2 * v + 1] * inverse, state->mixed[2 * v] * inverse);
        store_words(out + PAIRS * v, unweave(both));
    }
}

INLINE long state_size(long width) { return sizeof(State) + 4 * width + 2 * PARTS * width; }

INLINE void attend_head(const int vectors, const Attention *c, long key_head, char *states) {
    long width = PAIRS * vectors, share = c->heads / c->key_heads, size = state_size(width);
    bf16 *cached_keys = c->cache + key_head * c->capacity * 2 * width, *cached_values = cached_keys + width;
    for (long t = 0; t < c->tokens; t++) {
        memcpy(cached_keys + c->new_slots[t] * 2 * width, c->key.data + key_head * c->key.head_stride + t * c->key.token_stride, 2 * width);
        memcpy(cached_values + c->new_slots[t] * 2 * width, c->value.data + key_head * c->value.head_stride + t * c->value.token_stride, 2 * width);
    }
    memset(states, 0, c->tokens * share * size);
    for (long i = 0; i < c->tokens * share; i++) {
        State *state = (State *)(states + i * size);
        const bf16 *query = c->query.data + (key_head * share + i % share) * c->query.head_stride + i / share * c->query.token_stride;
        state->top = V(set1_ps)(-1e29f);
        for (int v = 0; v < vectors; v++) store_parts((uint32_t *)&state->mixed[2 * vectors + v * PARTS], load_words(query + PAIRS * v));
    }

    const int32_t *slots = c->slots;
    float scale = c->scale * (float)M_LOG2E;
    for (const Segment *s = c->segments; s < c->segments + c->segment_count; slots += s++->keys)
        for (long done = 0; done < s->keys; done += BLOCK) {
            Block block;
            Reader readers[READERS];
            int n = 0;
            block.count = min(BLOCK, s->keys - done);
            gather(vectors, cached_keys, cached_values, slots + done, c->slots + c->slot_count - slots - done, &block);
            for (long t = s->first_query; t < s->last_query; t++) {
                long end = c->positions[t] + 1 - s->position - done, begin = end - c->window;
                end = min(end, block.count), begin = begin > 0 ? begin : 0;
                for (long h = 0; h < share && begin < end; h++) {
                    State *state = (State *)(states + (t * share + h) * size);
                    readers[n++] = (Reader){state, (const uint32_t *)&state->mixed[2 * vectors], (1ull << end) - (1ull << begin)};
                    if (n == READERS) absorb(vectors, READERS, readers, &block, scale), n = 0;
                }
            }
            for (; n > 1; n -= 2) absorb(vectors, 2, readers + n - 2, &block, scale);
            if (n) absorb(vectors, 1, readers, &block, scale);
        }
    for (long t = 0; t < c->tokens; t++)
        for (long h = 0; h < share; h++)
            write_out(vectors, (State *)(states + (t * share + h) * size), c->out + (t * c->heads + key_head * share + h) * width);
}

KERNEL int attend(const Attention *c) {
    long size = c->tokens * (c->heads / c->key_heads) * state_size(c->width);
    char *scratch = aligned_alloc(64, size * omp_get_max_threads());
    if (!scratch) return 0;
#pragma omp parallel for schedule(dynamic)
    for (long head = 0; head < c->key_heads; head++) {
#define CASE(n) case n: attend_head(n / PAIRS, c, head, scratch + size * omp_get_thread_num()); break
        switch (c->width) { CASE(32); CASE(64); CASE(96); CASE(128); CASE(256); }
    }
    free(scratch);
    return 1;
}
