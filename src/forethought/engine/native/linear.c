// Matrix products for a few to a few hundred rows, over weights packed once, in bfloat16 or int8.
//
// A decode step reads every weight from memory and multiplies it by every row. Library kernels do the one and then
// the other; these fetch the next weights while they multiply the present ones.
//
// Both precisions work on 32-bit words of 2 bfloat16 or 4 int8 inputs. Weights are [panel][word][64 outputs], and
// rows are rearranged to [chunk][row][word], so that both are read straight through.

#include "kernels.h"

enum { PANEL = 64, TILE = 6, GROUP = 256, BF16_CHUNK = 128, INT8_CHUNK = GROUP / 4 };
enum { COLUMNS = REGISTERS / 8, STRIP = COLUMNS * LANES };  // a tile's width, in vectors and in outputs

// The words that one chunk of a row takes up, once it is rearranged.
INLINE long row_chunk(Product product) { return product == BFLOAT16 ? BF16_CHUNK * PARTS : INT8_CHUNK; }

// These add to each lane of `acc` the products of unsigned and signed bytes: of one word, or of two. They are written as
// assembly because GCC spills the accumulators around the intrinsics.
INLINE Floats dot_vnni(Floats acc, Words weights, Words x) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(acc) : "v"(weights), "v"(x));
    return acc;
}

// Without VNNI, four products are summed in 16 bits. `quantize_group` keeps the inputs small enough for that.
INLINE Floats dot_in_halves(Floats acc, Words weights, Words x, Words next_weights, Words next_x) {
    static const union { int16_t each[2 * LANES]; Words all; } ones = {{[0 ... 2 * LANES - 1] = 1}};
    Words first, second;
    __asm__("vpmaddubsw %4, %3, %1\n\tvpmaddubsw %6, %5, %2\n\tvpaddw %2, %1, %1\n\tvpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(acc), "=&v"(first), "=&v"(second)
            : "v"(weights), "v"(x), "v"(next_weights), "v"(next_x), "m"(ones.all));
    return acc;
}

// What undoes the quantisation of one group of a row.
typedef struct { float scale; int32_t offset; } Group;

// Rotates GROUP values by a Hadamard matrix, which spreads an outlier over them all, and rounds them to int8.
// With `halves`, the positive ones among four that share a 16-bit sum come to at most 128, as do the negative ones.
INLINE Group quantize_group(const bf16 *x, const float *smoothing, long count, int halves, int8_t *out) {
    Floats v[GROUP / LANES], top = V(setzero_ps)();
    UNROLL for (int i = 0; i < GROUP / LANES; i++) v[i] = hadamard(load_bf16(x + LANES * i, count - LANES * i) * V(loadu_ps)(smoothing + LANES * i));
    UNROLL for (int gap = 1; gap < GROUP / LANES; gap *= 2)
        UNROLL for (int i = 0; i < GROUP / LANES; i++)
            if (!(i & gap)) {
                Floats a = v[i], b = v[i + gap];
                v[i] = a + b, v[i + gap] = a - b;
            }
    UNROLL for (int i = 0; i < GROUP / LANES; i++)
        if (halves) top = V(max_ps)(top, (sums_of_four(magnitude(v[i])) + magnitude(sums_of_four(v[i]))) / 2);
        else top = V(max_ps)(top, magnitude(v[i]));
    float scale = max_of(top) / (halves ? 126 : 127) + 1e-30f;  // rounding may add a half to each of the four
    Words sum = {0};
    UNROLL for (int i = 0; i < GROUP / LANES; i++) {
        Words rounded = V(cvtps_epi32)(v[i] * (1 / scale));
        sum = V(add_epi32)(sum, rounded);
        store_bytes(out + LANES * i, rounded);
    }
    // The rotation lengthens a vector 16 times. Weights are stored plus 128, as the instruction wants them unsigned.
    return (Group){scale / 16, -128 * integer_sum_of(sum)};
}

// Packs weights [outputs][inputs]. With `smoothing` they become int8, and `scales` is [panel][group][64].
KERNEL void pack(const bf16 *weights, long outputs, long inputs, const float *smoothing, uint32_t *packed, float *scales) {
    long chunk = smoothing ? INT8_CHUNK : BF16_CHUNK, groups = ceil_div(inputs, GROUP);
    long words = smoothing ? groups * chunk : inputs / 2;
#pragma omp parallel for schedule(static)
    for (long panel = 0; panel < ceil_div(outputs, PANEL); panel++)
        for (long group = 0; group < groups; group++)
            for (long first = 0; first < min(PANEL, outputs - panel * PANEL); first += LANES) {
                uint32_t lines[LANES][BF16_CHUNK], *target = packed + (panel * words + group * chunk) * PANEL + first;
                long count = min(chunk, words - group * chunk), columns = min(LANES, outputs - panel * PANEL - first);
                for (long c = 0; c < columns; c++) {
                    const bf16 *source = weights + (panel * PANEL + first + c) * inputs + group * GROUP;
                    if (smoothing)
                        scales[(panel * groups + group) * PANEL + first + c] =
                            quantize_group(source, smoothing + group * GROUP, inputs - group * GROUP, 0, (int8_t *)lines[c]).scale;
                    else
                        memcpy(lines[c], source, count * 4);
                }
                for (long word = 0; word < count; word += LANES) {
                    Words square[LANES], flip = V(set1_epi32)(smoothing ? 0x80808080 : 0);
                    UNROLL for (int c = 0; c < LANES; c++) square[c] = load_words(lines[c] + word);
                    transpose(square);
                    for (long k = 0; k < min(LANES, count - word); k++)
                        store_some_words(target + (word + k) * PANEL, columns, square[k] ^ flip);
                }
            }
}

// A tile's share of the fetching for one word, which is spread over its columns.
INLINE void fetch(const char *ahead, long stride, const int column) {
    if (column == 0 || (COLUMNS == 4 && stride > 64)) _mm_prefetch(ahead + 64 * column, _MM_HINT_T1);
}

// Adds the product of `rows` rows and one chunk of a strip to `sums`, and fetches `stride` bytes a word from `ahead`.
INLINE void tile(const int rows, const Product product, long words, const uint32_t *x, const Group *groups,
                 const uint32_t *w, const float *scales, float *sums, const char *ahead, long stride) {
    const int int8 = product != BFLOAT16;
    Floats acc[TILE][COLUMNS];  // for int8 these hold integers
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int c = 0; c < COLUMNS; c++)
            acc[r][c] = int8 ? (Floats)V(set1_epi32)(groups[r].offset) : V(load_ps)(sums + r * PANEL + LANES * c);
    for (long k = 0; product == INT8_HALVES && k < words; k += 2, ahead += 2 * stride) {
        Words columns[COLUMNS], next_columns[COLUMNS];
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            columns[c] = load_words(w + k * PANEL + LANES * c), next_columns[c] = load_words(w + (k + 1) * PANEL + LANES * c);
            fetch(ahead, stride, c), fetch(ahead + stride, stride, c);
        }
        UNROLL for (int r = 0; r < rows; r++) {
            Words row = V(set1_epi32)(x[r * INT8_CHUNK + k]), next = V(set1_epi32)(x[r * INT8_CHUNK + k + 1]);
            UNROLL for (int c = 0; c < COLUMNS; c++) acc[r][c] = dot_in_halves(acc[r][c], columns[c], row, next_columns[c], next);
        }
    }
    for (long k = 0; product != INT8_HALVES && k < words; k++, ahead += stride)
        UNROLL for (int p = 0; p < PARTS; p++) {
            if (int8 && p) break;
            Words columns[COLUMNS];
            UNROLL for (int c = 0; c < COLUMNS; c++) {
                columns[c] = load_words(w + k * PANEL + LANES * c);
                columns[c] = int8 ? columns[c] : part(columns[c], p);
                if (!p) fetch(ahead, stride, c);
            }
            UNROLL for (int r = 0; r < rows; r++) {
                Words row = V(set1_epi32)(x[r * row_chunk(product) + (int8 ? k : k * PARTS + p)]);
                UNROLL for (int c = 0; c < COLUMNS; c++) acc[r][c] = int8 ? dot_vnni(acc[r][c], columns[c], row) : dot_bf16(acc[r][c], columns[c], row);
            }
            __asm__ volatile("" : "+r"(w));  // or GCC keeps the weights for the next part, and spills the sums to make room
        }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            float *sum = sums + r * PANEL + LANES * c;
            if (int8) acc[r][c] = V(fmadd_ps)(V(cvtepi32_ps)((Words)acc[r][c]), V(loadu_ps)(scales + LANES * c) * groups[r].scale, V(load_ps)(sum));
            V(store_ps)(sum, acc[r][c]);
        }
}

// Multiplies every row by one panel. Each tile of rows fetches its share of the chunk that comes next.
INLINE void panel_product(const Product product, long rows, long words, const uint32_t *x, const Group *groups,
                          const uint32_t *w, const float *scales, float *sums) {
    const int tallest = product == INT8_HALVES ? 4 : TILE;  // as the registers allow
    long chunk = product == BFLOAT16 ? BF16_CHUNK : INT8_CHUNK, tiles = ceil_div(rows, tallest), stride = ceil_div(4 * STRIP, tiles);
    long height = rows / tiles, taller = rows % tiles;
    for (long done = 0, index = 0; done < words; done += chunk, index++) {
        long count = min(chunk, words - done);
        const char *ahead = (const char *)(w + (done + chunk) * PANEL);
        for (long first = 0; first < PANEL; first += STRIP)
            for (long t = 0, row = 0; t < tiles; row += height + (t++ < taller), ahead += stride * count) {
                long at = index * rows + row;
#define CASE(n) case n: if (n <= tallest) tile(n, product, count, x + at * row_chunk(product), groups + at, w + done * PANEL + first, scales + index * PANEL + first, sums + row * PANEL + first, ahead, stride); break
                switch (height + (t < taller)) { CASE(1); CASE(2); CASE(3); CASE(4); CASE(5); CASE(6); }
            }
    }
}

KERNEL int linear(const Linear *layer, const bf16 *x, long rows, bf16 *out) {
    const Product product = layer->product;
    long inputs = layer->inputs, outputs = layer->outputs, chunk = row_chunk(product), chunks = ceil_div(inputs, GROUP);
    long words = product == BFLOAT16 ? inputs / 2 : chunks * INT8_CHUNK, sums_size = rows * PANEL * omp_get_max_threads();
    float *scratch = aligned_alloc(64, 4 * (sums_size + chunks * rows * (chunk + 16)));
    if (!scratch) return 0;
    uint32_t *arranged = (uint32_t *)scratch + sums_size;
    Group *groups = (Group *)(arranged + chunks * rows * chunk);
#pragma omp parallel
    {
#pragma omp for schedule(static)
        for (long at = 0; at < chunks * rows; at++) {
            long start = at / rows * GROUP;
            const bf16 *source = x + at % rows * inputs + start;
            if (product != BFLOAT16)
                groups[at] = quantize_group(source, layer->smoothing + start, inputs - start, product == INT8_HALVES, (int8_t *)(arranged + at * chunk));
            else
                for (long i = 0, count = min(GROUP, inputs - start); i < count; i += 2 * LANES)
                    store_parts(arranged + at * chunk + i / 2 * PARTS, load_some_words(source + i, (count - i) / 2));
        }
        float *sums = scratch + rows * PANEL * omp_get_thread_num();
#pragma omp for schedule(guided) nowait
        for (long panel = 0; panel < ceil_div(outputs, PANEL); panel++) {
            const uint32_t *w = layer->packed + panel * words * PANEL;
            for (long row = 0; row < rows; row++) memcpy(sums + row * PANEL, layer->bias + panel * PANEL, 4 * PANEL);
            if (product == BFLOAT16) panel_product(BFLOAT16, rows, words, arranged, groups, w, layer->bias, sums);
            else if (LANES == 16 && product == INT8_VNNI) panel_product(INT8_VNNI, rows, words, arranged, groups, w, layer->scales + panel * chunks * PANEL, sums);
            else panel_product(INT8_HALVES, rows, words, arranged, groups, w, layer->scales + panel * chunks * PANEL, sums);
            for (long row = 0; row < rows; row++)
                for (long column = panel * PANEL, c = 0; c < PANEL; c += LANES)
                    store_bf16(out + row * outputs + column + c, outputs - column - c, V(load_ps)(sums + row * PANEL + c));
        }
    }
    free(scratch);
    return 1;
}
