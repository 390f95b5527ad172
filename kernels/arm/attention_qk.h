// Q x K of prefill attention, on either kind of register tile. Lanes are queries and items are positions.
#pragma once

#include "kernels/arm/tiles.h"
#include "kernels/vector/kv_words.h"

enum {
    TILE_ITEMS = 8, // 16 sums
    INT8_TILE = 4,  // 8 float and 8 integer sums
    KEY_GROUPS = ATTENTION_BLOCK / SIDE,
};

// Converted keys lie [spans][KEY_GROUPS], each one span of SIDE positions as one of these.
struct float_keys {
    uint32_t words[SIDE * SPAN_WORDS];
};

struct int8_keys {
    int8_t values[SIDE * SPAN];
    float scales[SIDE * SIDE];
};

// One span of a query tile's queries against a q8_0 cache.
struct int8_queries {
    tile_words values[SPAN_QUADS];
    struct span_scales scales;
};

// Rewrites the queries that prefill_attention_begin left, in place. The int8 spans grow, so the last goes
// first.
#define ARRANGE_QUERIES arrange_queries
KERNEL(arrange_queries, const struct attention *attention) {
    int spans = (int)divide_up(attention->rows, TILE_QUERIES) * kv_padded(attention->key_size) / SPAN;
    if (attention->kv == KV_F16) {
        tile_words *words = (tile_words *)attention->queries;
        for (int word = 0; word < spans * SPAN_WORDS; word += 2) {
            FOR_VECTORS (vector)
                arrange_steps(words + word, vector, words[word][vector], words[word + 1][vector]);
        }
        return;
    }
    _Static_assert(sizeof(struct int8_queries) >= sizeof(struct query_span), "or the first must go first");
    while (spans--) {
        struct query_span from;
        struct int8_queries to;
        memcpy(&from, (struct query_span *)attention->queries + spans, sizeof from);
        FOR_VECTORS (vector) {
            for (int quad = 0; quad < SPAN_QUADS; quad += 2)
                arrange_steps(to.values + quad, vector, from.values[vector][quad],
                              from.values[vector][quad + 1]);
            arrange_span_scales(&to.scales, vector, (f32x)((u32x)from.scales[vector] & ~3U));
        }
        memcpy((struct int8_queries *)attention->queries + spans, &to, sizeof to);
    }
}

INLINE void convert_float_keys(const uint8_t *keys, int row_bytes, struct float_keys *to) {
    u32x words[SPAN / LANES];
    UNROLL
    for (int at = 0; at < SPAN; at += LANES) {
        f32x values[SIDE];
        UNROLL
        for (int item = 0; item < SIDE; item++) values[item] = load_f16(keys + item * row_bytes + 2 * at);
        words[at / LANES] = words_in_order(values);
    }
    UNROLL
    for (int at = 0; at < SPAN; at += LANES) store_words(to->words + at, words[at / LANES]);
}

INLINE void convert_int8_keys(const uint8_t *keys, const uint8_t *scales, int row_bytes,
                              struct int8_keys *to) {
    u32x words[SPAN / VECTOR_BYTES][SIDE];
    float factors[SIDE];
    UNROLL
    for (int item = 0; item < SIDE; item++) {
        words[0][item] = load_words(keys + item * row_bytes);
        words[1][item] = load_words(keys + item * row_bytes + VECTOR_BYTES);
        factors[item] = load_one_f16(scales + item * row_bytes);
    }
    arrange_items(to->values, words[0]);
    arrange_items(to->values + SIDE * VECTOR_BYTES, words[1]);
    store_factors(to->scales, factors);
}

INLINE void convert_key_groups(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                               int count) {
    int size = kv_padded(attention->key_size), row_bytes = attention->row_bytes;
    void *keys = attention->keys;
    for (int group = 0; group < count / SIDE; group++, rows += SIDE * row_bytes)
        for (int span = 0, index = group; span < size / SPAN; span++, index += KEY_GROUPS) {
            if (kv == KV_F16)
                convert_float_keys(rows + 2 * span * SPAN, row_bytes, (struct float_keys *)keys + index);
            else
                convert_int8_keys(rows + span * SPAN, rows + size + 2 * span, row_bytes,
                                  (struct int8_keys *)keys + index);
        }
}

INLINE void store_scores(int items, tile_words *sums, tile_floats *scores) {
    untangle(items, sums);
    FOR_TILE (item, items, vector) scores[item][vector] = (f32x)sums[item][vector];
}

__attribute__((noinline)) KERNEL(attention_qk, const struct attention *attention, int row, int count,
                                 tile_floats *scores, struct lookahead *ahead) {
    int words = kv_padded(attention->key_size) / WORD_VALUES;
    const tile_words *all_queries = (const tile_words *)(attention->queries + row * words);
    for (int first = 0; first < count; first += TILE_ITEMS) {
        look_ahead(ahead);
        tile_words sums[TILE_ITEMS];
        FOR_TILE (item, TILE_ITEMS, vector) sums[item][vector] = (u32x){0};
        const struct float_keys *keys = (const struct float_keys *)attention->keys + first / SIDE;
        const tile_words *queries = all_queries;
        do {
            for (int word = 0; word < SPAN_WORDS; word += 2, queries += 2)
                add_two_steps(WORD_ARITHMETIC, TILE_ITEMS, sums, queries, keys->words + word * SIDE,
                              sizeof *keys);
        } while (keys += KEY_GROUPS, queries < all_queries + words);
        store_scores(TILE_ITEMS, sums, scores + first);
    }
}

__attribute__((noinline)) KERNEL(attention_qk_q8_0, const struct attention *attention, int row, int count,
                                 tile_floats *scores, struct lookahead *ahead) {
    int spans = kv_padded(attention->key_size) / SPAN;
    const struct int8_queries *all_queries =
        (const struct int8_queries *)attention->queries + row / TILE_QUERIES * spans;
    for (int first = 0; first < count; first += INT8_TILE) {
        if (first % TILE_ITEMS == 0) look_ahead(ahead);
        tile_words sums[INT8_TILE];
        FOR_TILE (item, INT8_TILE, vector) sums[item][vector] = (u32x){0};
        const struct int8_keys *keys = (const struct int8_keys *)attention->keys + first / SIDE;
        const struct int8_queries *queries = all_queries;
        do {
            add_scaled_span(INT8_TILE, sums, queries->values, &queries->scales, keys->values, keys->scales,
                            sizeof *keys);
        } while (keys += KEY_GROUPS, ++queries < all_queries + spans);
        store_scores(INT8_TILE, sums, scores + first);
    }
}
