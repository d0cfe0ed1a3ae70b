// What Python calls, and what the kernels call of each other. __init__.py has the same structures.
// A kernel returns 0 if memory ran out.

#include "vectors.h"

typedef enum { BFLOAT16, INT8_VNNI, INT8_HALVES } Product;

typedef struct {
    const uint32_t *packed;
    const float *scales, *smoothing, *bias;
    long inputs, outputs, product;
} Linear;

typedef struct { int32_t keys, position, first_query, last_query; } Segment;
typedef struct { const bf16 *data; long head_stride, token_stride; } Heads;

typedef struct {
    bf16 *cache;  // [key heads][capacity][key, value][width]
    const int64_t *positions, *new_slots;
    const int32_t *slots;
    const Segment *segments;
    long tokens, heads, key_heads, width, capacity, slot_count, segment_count, window;
    float scale;
    Heads query, key, value;
    bf16 *out;  // [tokens][heads][width]
} Attention;

typedef struct {
    Linear query, key, value, output, gate, up, down;
    const bf16 *first_norm, *second_norm, *query_norm, *key_norm;  // the last two may be null
    long rotates;
    float epsilon;
} Layer;

// out[rows][outputs] = x[rows][inputs] times the packed weights, plus the bias.
KERNEL int linear(const Linear *layer, const bf16 *x, long rows, bf16 *out);

// Stores the new keys and values in the cache, and attends.
KERNEL int attend(const Attention *call);

// One decoder layer over x[tokens][width]. It fills in the call's heads and `out`.
KERNEL int decode(const Layer *layer, Attention *call, const bf16 *x, const bf16 *cosines, const bf16 *sines, bf16 *out);
