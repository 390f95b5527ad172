// What decode and prefill attention share: reading the KV cache as the words that dot_words multiplies, and
// the state of the online softmax.
#pragma once

#include "kernels/vector/math.h"

enum { SPAN_WORDS = SPAN / WORD_VALUES };

// Converted keys lie [spans][ATTENTION_BLOCK positions], so that a tile finds its positions at fixed offsets.
struct key_words {
    float words[SPAN_WORDS];
};

// Against a q8_0 cache the scores are int8 dot products, with the keys as the unsigned side. AVX2 must take
// the sign off that side first, so it swaps the sides: a query serves many keys, and its part is done once.
enum { KEY_ZERO = SUMS_IN_INT16 ? 0 : BYTE_ZERO };

INLINE i32x dot_keys(i32x sum, u32x keys, u32x queries) {
    return KEY_ZERO ? dot_step(8, sum, keys, queries)
                    : IN_ORDER(dot_step(8, sum, queries ^ BYTE_ZERO * 0x01010101U, keys));
}

// What takes the keys' zero off their dot product with these vectors of int8.
INLINE i32x zero_bias(const u32x *queries, int count) {
    i32x sum = {0};
    for (int index = 0; index < count; index++) {
        UNROLL
        for (int byte = 0; byte < QUAD; byte++) sum += (i32x)(queries[index] << 8 * byte) >> 24;
    }
    return sum * -KEY_ZERO;
}

// The next rows of the cache. Each register tile prefetches `share` bytes of them; of a list, in whole rows.
struct lookahead {
    const uint8_t *rows;
    int share;
    struct listed_rows listed;
    int row_bytes, owed_bytes;
};

INLINE void look_ahead(struct lookahead *ahead) {
    if (ahead->listed.count > 0) {
        for (ahead->owed_bytes += ahead->share; ahead->owed_bytes > 0 && ahead->listed.count > 0;
             ahead->owed_bytes -= ahead->row_bytes, ahead->listed.count--)
            prefetch_bytes(*ahead->listed.rows++, ahead->row_bytes);
        if (ahead->listed.count == 0) ahead->share = 0;
        return;
    }
    prefetch_bytes(ahead->rows, ahead->share);
    ahead->rows += ahead->share;
}

// Scores sum over an f16 key's elements, so a word holds consecutive ones.
INLINE u32x load_key_words(const uint8_t *key, int at) {
    f32x values[WORD_VALUES];
    UNROLL
    for (int part = 0; part < WORD_VALUES; part++) values[part] = load_f16(key + 2 * at + 2 * part * LANES);
    return words_in_order(values);
}

// Outputs sum over positions, so a word holds one element of values that lie `distance` bytes apart.
INLINE u32x value_words(enum kv_type kv, const uint8_t *value, int distance, int size, int first, int at) {
    f32x values[WORD_VALUES];
    UNROLL
    for (int part = 0; part < WORD_VALUES; part++)
        values[part] = load_cached(kv, value + part * distance, size, first, at);
    return words_across(values);
}

// A row that saw nothing has a sum of zero, and so has its output.
INLINE f32x inverse_or_zero(f32x sums) { return choose(sums == 0, sums, 1 / sums); }

// `ages` is each lane's query position less its key position.
INLINE f32x hide_unseen(f32x scores, i32x ages, int window) {
    return choose((u32x)ages < (uint32_t)window, scores, splat(-INFINITY));
}

// Starts the online softmax, for rows padded to a multiple of `step` by repeating the last.
INLINE void reset_softmax(struct attention *attention, int step) {
    int rows = (int)round_up(attention->rows, step);
    for (int row = 0; row < rows; row++) {
        attention->positions[row] = attention->positions[MIN(row, attention->rows - 1)];
        attention->maximums[row] = LOWEST_SCORE;
        attention->sums[row] = 0;
    }
    memset(attention->outputs, 0, sizeof(float) * rows * kv_padded(attention->value_size));
}

// Prefill attention takes its queries a tile at a time, one in each lane.
enum {
    TILE_QUERIES = TILE_VECTORS * LANES,
    BLOCK_WORDS = ATTENTION_BLOCK / WORD_VALUES,
};

// One span of a query tile's queries against a q8_0 cache.
struct query_span {
    u32x values[TILE_VECTORS][SPAN / QUAD];
    i32x biases[TILE_VECTORS];
    tile_floats scales;
};
