// The inner tiles of kernels/vector/wide_attention.h, by BFMMLA and SMMLA. The outputs stay in the order of
// the sums from block to block, until untangle_outputs.
//
//     values [value size / BAND_TILE][positions / 4][BAND_TILE][4 positions]
#pragma once

#include "kernels/arm/band_scores.h"

// Four positions of one span. Lanes and items are laid out alike, so the elements are arranged as lanes.
INLINE void convert_values(enum kv_type kv, const uint8_t *value, int row_bytes, int stored, int first,
                           tile_words *to) {
    u32x words[2][SPAN / LANES];
    UNROLL
    for (int index = 0; index < 2 * SPAN / LANES; index++)
        words[index / 8][index % 8] = value_words(kv, value + index / 8 * WORD_VALUES * row_bytes, row_bytes,
                                                  stored, first, index % 8 * LANES);
    UNROLL
    for (int at = 0; at < SPAN; at += LANES) {
        u32x *pairs = to[at / BAND_TILE * BLOCK_WORDS + at % BAND_TILE / LANES];
        pairs[0] = zip_words(0, words[0][at / LANES], words[1][at / LANES]);
        pairs[1] = zip_words(1, words[0][at / LANES], words[1][at / LANES]);
    }
}

INLINE void convert_block(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                          int count) {
    int size = kv_padded(attention->value_size), stored = kv_padded(attention->value_stored),
        row_bytes = attention->row_bytes;
    tile_words *values = (tile_words *)attention->values;
    const uint8_t *value = rows + attention->value_offset;
    convert_key_groups(kv, attention, rows, count);
    for (int word = 0; word < count / WORD_VALUES; word += 2, value += 2 * WORD_VALUES * row_bytes)
        for (int first = 0; first < size; first += SPAN)
            convert_values(kv, value, row_bytes, stored, first,
                           values + first / BAND_TILE * BLOCK_WORDS + word);
}

__attribute__((noinline)) static void gather_band(const struct attention *attention, int row, int count,
                                                  const band *weights, const band keep,
                                                  struct lookahead *ahead) {
    int value_size = kv_padded(attention->value_size), words = count / WORD_VALUES;
    tile_words lanes[BLOCK_WORDS], *outputs = (tile_words *)(attention->outputs + row * value_size);
    for (int word = 0; word < words; word += 2) {
        FOR_BAND (vector)
            arrange_steps(lanes + word, vector, (u32x)weights[word][vector], (u32x)weights[word + 1][vector]);
    }
    band keeps[SIDE];
    FOR_TILE (item, SIDE, vector) keeps[item][vector] = (f32x)arrange_lanes(item, (u32x)keep[vector]);

    for (int first = 0; first < value_size; first += BAND_TILE, outputs += BAND_TILE) {
        look_ahead(ahead);
        tile_words sums[BAND_TILE];
        FOR_TILE (item, BAND_TILE, vector)
            sums[item][vector] = (u32x)((f32x)outputs[item][vector] * keeps[item % SIDE][vector]);
        const float *values = attention->values + first * BLOCK_WORDS;
        int word = 0;
        do {
            add_two_steps(ARITHMETIC_BF16, BAND_TILE, sums, lanes + word, values + word * BAND_TILE,
                          VECTOR_BYTES);
        } while ((word += 2) < words);
        FOR_TILE (item, BAND_TILE, vector) outputs[item][vector] = sums[item][vector];
    }
}

static void untangle_outputs(const struct attention *attention) {
    int items = (int)divide_up(attention->rows, BAND) * kv_padded(attention->value_size);
    for (int item = 0; item < items; item += SIDE) untangle(SIDE, (tile_words *)attention->outputs + item);
}
