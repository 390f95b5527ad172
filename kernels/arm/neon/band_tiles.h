// The inner tiles of kernels/vector/wide_attention.h, by FMLA and SDOT.
//
//     values [value size / BAND_TILE][positions][BAND_TILE]
#pragma once

#include "kernels/arm/band_scores.h"

INLINE void convert_block(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                          int count) {
    int size = kv_padded(attention->value_size), stored = kv_padded(attention->value_stored),
        row_bytes = attention->row_bytes;
    float *values = attention->values;
    const uint8_t *value = rows + attention->value_offset;
    convert_key_groups(kv, attention, rows, count);
    for (int position = 0; position < count; position++, value += row_bytes, values += BAND_TILE)
        for (int first = 0; first < size; first += SPAN) {
            f32x span[SPAN / LANES];
            UNROLL
            for (int at = 0; at < SPAN; at += LANES)
                span[at / LANES] = load_cached(kv, value, stored, first, at);
            UNROLL
            for (int at = 0; at < SPAN; at += LANES)
                store_floats(values + (first + at / BAND_TILE * BAND_TILE) * BLOCK_WORDS + at % BAND_TILE,
                             span[at / LANES]);
        }
}

__attribute__((noinline)) static void gather_band(const struct attention *attention, int row, int count,
                                                  const band *weights, const band keep,
                                                  struct lookahead *ahead) {
    int value_size = kv_padded(attention->value_size);
    band *outputs = (band *)(attention->outputs + row * value_size);
    for (int first = 0; first < value_size; first += BAND_TILE, outputs += BAND_TILE) {
        look_ahead(ahead);
        band sums[BAND_TILE];
        FOR_TILE (item, BAND_TILE, vector) sums[item][vector] = outputs[item][vector] * keep[vector];
        const f32x(*values)[BAND_TILE / LANES] = (const void *)(attention->values + first * BLOCK_WORDS);
        int position = 0;
        do {
            FOR_TILE (item, BAND_TILE, vector) {
                f32x four = load_floats(&values[position][item / LANES]);
                sums[item][vector] += weights[position][vector] * four[item % LANES];
            }
        } while (++position < count);
        FOR_TILE (item, BAND_TILE, vector) outputs[item][vector] = sums[item][vector];
    }
}
