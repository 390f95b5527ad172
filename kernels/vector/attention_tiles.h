// The register tiles of prefill attention, for any ISA.
//
//     values [value size / LANES][position words][LANES]
#pragma once

#include "kernels/vector/kv_words.h"

enum { TILE_ITEMS = MAX(4, LANES / 2) }; // positions, or output elements, of a tile

// sums[item] += the dot product over `steps`, at least one, of each lane's words with the item's own words.
INLINE void dot_tile(tile_floats sums[TILE_ITEMS], const tile_floats *lanes, const float *items,
                     size_t item_stride, size_t step_stride, int steps) {
    do {
        FOR_TILE (item, TILE_ITEMS, vector)
            sums[item][vector] =
                dot_words(sums[item][vector], (u32x)(*lanes)[vector], splat_word(items + item * item_stride));
        lanes++, items += step_stride;
    } while (--steps);
}

struct key_span {
    uint8_t quants[SPAN];
    float scale;
};

typedef uint8_t any_span __attribute__((vector_size(SPAN), aligned(1), may_alias));

// Into the scratch, as key spans or as words. Words are written a span at a time, in order: a position's
// spans lie a multiple of 4 KiB apart, and would fight for one set of the L1 cache.
INLINE void convert_keys(enum kv_type kv, const struct attention *attention, const uint8_t *rows, int count) {
    int size = kv_padded(attention->key_size), row_bytes = attention->row_bytes;
    float *keys = attention->keys;
    for (int position = 0; kv == KV_Q8_0 && position < count; position++, rows += row_bytes)
        for (int span = 0; span < size / SPAN; span++) {
            struct key_span *key = (struct key_span *)keys + span * ATTENTION_BLOCK + position;
            *(any_span *)key->quants = *(const any_span *)(rows + span * SPAN) ^ KEY_ZERO;
            key->scale = load_one_f16(rows + size + 2 * span);
        }
    for (int span = 0; kv == KV_F16 && span < size / SPAN; span++)
        for (int position = 0; position < count; position++) {
            struct key_words *key = (struct key_words *)keys + span * ATTENTION_BLOCK + position;
            UNROLL
            for (int word = 0; word < SPAN_WORDS; word += LANES)
                store_words(key->words + word,
                            load_key_words(rows + position * row_bytes, span * SPAN + word * WORD_VALUES));
        }
}

INLINE void convert_block(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                          int count) {
    int size = kv_padded(attention->value_size), stored = kv_padded(attention->value_stored),
        row_bytes = attention->row_bytes;
    float *values = attention->values;
    convert_keys(kv, attention, rows, count);
    for (int first = 0; first < size; first += SPAN) {
        const uint8_t *value = rows + attention->value_offset;
        for (int word = 0; word < count / WORD_VALUES; word++, value += WORD_VALUES * row_bytes) {
            UNROLL
            for (int at = 0; at < SPAN; at += LANES)
                store_words(values + (first + at) * BLOCK_WORDS + word * LANES,
                            value_words(kv, value, row_bytes, stored, first, at));
        }
    }
}

KERNEL(attention_qk, const struct attention *attention, int row, int count, tile_floats *scores,
       struct lookahead *ahead) {
    int words = kv_padded(attention->key_size) / WORD_VALUES;
    const tile_floats *queries = (const tile_floats *)(attention->queries + row * words);
    for (int first = 0; first < count; first += TILE_ITEMS) {
        look_ahead(ahead);
        tile_floats sums[TILE_ITEMS];
        FOR_TILE (item, TILE_ITEMS, vector) sums[item][vector] = splat(0);
        const struct key_words *keys = (const struct key_words *)attention->keys + first;
        int word = 0;
        do {
            dot_tile(sums, queries + word, keys->words, SPAN_WORDS, 1, SPAN_WORDS);
        } while (keys += ATTENTION_BLOCK, (word += SPAN_WORDS) < words);
        FOR_TILE (item, TILE_ITEMS, vector) scores[first + item][vector] = sums[item][vector];
    }
}

// Half a tile, since each score needs an integer sum beside its float one.
INLINE void score_int8_tile(const struct query_span *queries, const struct key_span *keys, int spans,
                            tile_floats *scores) {
    enum { ITEMS = TILE_ITEMS / 2 };
    tile_floats sums[ITEMS];
    i32x dots[ITEMS][TILE_VECTORS];
    FOR_TILE (item, ITEMS, vector) sums[item][vector] = splat(0);
    for (const struct query_span *end = queries + spans; queries < end; queries++, keys += ATTENTION_BLOCK) {
        FOR_TILE (item, ITEMS, vector) dots[item][vector] = dot_begin(queries->biases[vector]);
        UNROLL
        for (int quad = 0; quad < SPAN / QUAD; quad++) {
            FOR_TILE (item, ITEMS, vector)
                dots[item][vector] = dot_keys(dots[item][vector], splat_word(keys[item].quants + quad * QUAD),
                                              queries->values[vector][quad]);
        }
        FOR_TILE (item, ITEMS, vector)
            sums[item][vector] += to_floats(dot_end(8, dots[item][vector], queries->biases[vector])) *
                                  (queries->scales[vector] * keys[item].scale);
    }
    FOR_TILE (item, ITEMS, vector) scores[item][vector] = sums[item][vector];
}

KERNEL(attention_qk_q8_0, const struct attention *attention, int row, int count, tile_floats *scores,
       struct lookahead *ahead) {
    int spans = kv_padded(attention->key_size) / SPAN;
    const struct query_span *queries =
        (const struct query_span *)attention->queries + row / TILE_QUERIES * spans;
    for (int first = 0; first < count; first += TILE_ITEMS / 2) {
        if (first % TILE_ITEMS == 0) look_ahead(ahead);
        score_int8_tile(queries, (const struct key_span *)attention->keys + first, spans, scores + first);
    }
}

__attribute__((noinline))
KERNEL(attention_pv, const struct attention *attention, int row, int count, const tile_floats *weights,
       const tile_floats keep, struct lookahead *ahead) {
    int value_size = kv_padded(attention->value_size);
    tile_floats *outputs = (tile_floats *)(attention->outputs + row * value_size);
    for (int first = 0; first < value_size; first += TILE_ITEMS) {
        look_ahead(ahead);
        tile_floats sums[TILE_ITEMS];
        FOR_TILE (item, TILE_ITEMS, vector) sums[item][vector] = outputs[first + item][vector] * keep[vector];
        const float *values = attention->values + first / LANES * LANES * BLOCK_WORDS + first % LANES;
        dot_tile(sums, weights, values, 1, LANES, count / WORD_VALUES);
        FOR_TILE (item, TILE_ITEMS, vector) outputs[first + item][vector] = sums[item][vector];
    }
}
