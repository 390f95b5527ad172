// The inner tiles of kernels/vector/wide_attention.h in AMX. A band's two vectors are the sides of a square.
// Either kind of cache becomes bf16.
//
//     values [value size][position words]
#pragma once

enum { BAND_TILE = 2 * STRIPE };

INLINE void convert_key(enum kv_type kv, const uint8_t *key, int size, struct key_words *words) {
    for (int first = 0; first < size; first += SPAN, words += ATTENTION_BLOCK) {
        f32x span[] = {load_cached(kv, key, size, first, 0), load_cached(kv, key, size, first, LANES)};
        store_words(words, words_in_order(span));
    }
}

INLINE void convert_block(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                          int count) {
    int size = kv_padded(attention->value_size), stored = kv_padded(attention->value_stored),
        row_bytes = attention->row_bytes;
    for (int position = 0; position < count; position++)
        convert_key(kv, rows + position * row_bytes, kv_padded(attention->key_size),
                    (struct key_words *)attention->keys + position);
    for (int first = 0; first < count / WORD_VALUES; first += LANES)
        for (int at = 0; at < size; at += LANES) {
            const uint8_t *value = rows + first * WORD_VALUES * row_bytes + attention->value_offset;
            float *elements = attention->values + at * BLOCK_WORDS + first;
            f32x words[LANES];
            UNROLL
            for (int word = 0; word < LANES; word++, value += WORD_VALUES * row_bytes)
                words[word] = (f32x)value_words(kv, value, row_bytes, stored, at, 0);
            transpose(words);
            UNROLL
            for (int lane = 0; lane < LANES; lane++) store_floats(elements + lane * BLOCK_WORDS, words[lane]);
        }
}

static void score_band(const struct attention *attention, int row, int count, band *scores,
                       struct lookahead *ahead) {
    int words = kv_padded(attention->key_size) / WORD_VALUES;
    const band *queries = (const band *)(attention->queries + row * words);
    for (int first = 0; first < count; first += BAND_TILE) {
        const struct key_words *keys = (const struct key_words *)attention->keys + first;
        square_clear();
        for (int word = 0; word < words; word += STEP_LINES, keys += ATTENTION_BLOCK)
            square_step(BF16_PAIRS, BF16_PAIRS, keys, sizeof *keys, STRIPE, queries + word);
        look_ahead(ahead);
        square_store(SIDES, scores + first, STRIPE);
    }
}

// The tiles take a q8_0 cache as bf16 too.
static __typeof__(score_band) *const score_band_int8 = score_band;

// Deep in a context most blocks raise no query's maximum, and then the outputs never leave the tiles' hands.
static void gather_band(const struct attention *attention, int row, int count, const band *weights,
                        const band keep, struct lookahead *ahead) {
    int size = kv_padded(attention->value_size);
    band *outputs = (band *)(attention->outputs + row * size), factors = {keep[0], keep[1]};
    if (any_greater(splat(1), factors[0]) || any_greater(splat(1), factors[1]))
        for (int at = 0; at < size; at++) {
            FOR_BAND (vector) outputs[at][vector] *= factors[vector];
        }
    for (int first = 0; first < size; first += BAND_TILE) {
        const float *values = attention->values + first * BLOCK_WORDS;
        square_load(outputs + first);
        for (int word = 0; word < count / WORD_VALUES; word += STEP_LINES)
            square_step(BF16_PAIRS, BF16_PAIRS, values + word, BLOCK_WORDS * WORD_BYTES, STRIPE,
                        weights + word);
        look_ahead(ahead);
        square_store(SIDES, outputs + first, STRIPE);
    }
}
