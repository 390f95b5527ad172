// The NEON table, by SDOT and FMLA.
//
//     attention's values [value size / TILE_ITEMS][positions][TILE_ITEMS]
#define ISA "neon"
#include "kernels/arm/neon/by_element.h"

#include "kernels/arm/attention_qk.h"
#include "kernels/arm/quantised_matmul.h"
#include "kernels/vector/float_matmul.h"
#include "kernels/vector/peaks.h"
#include "kernels/vector/rows.h"

INLINE void convert_block(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                          int count) {
    int size = kv_padded(attention->value_size), stored = kv_padded(attention->value_stored),
        row_bytes = attention->row_bytes;
    float *values = attention->values;
    const uint8_t *value = rows + attention->value_offset;
    convert_key_groups(kv, attention, rows, count);
    for (int position = 0; position < count; position++, value += row_bytes, values += TILE_ITEMS)
        for (int first = 0; first < size; first += SPAN) {
            f32x span[SPAN / LANES];
            UNROLL
            for (int at = 0; at < SPAN; at += LANES)
                span[at / LANES] = load_cached(kv, value, stored, first, at);
            UNROLL
            for (int at = 0; at < SPAN; at += LANES)
                store_floats(values + (first + at / TILE_ITEMS * TILE_ITEMS) * BLOCK_WORDS + at % TILE_ITEMS,
                             span[at / LANES]);
        }
}

__attribute__((noinline))
KERNEL(attention_pv, const struct attention *attention, int row, int count, const tile_floats *weights,
       const tile_floats keep, struct lookahead *ahead) {
    int value_size = kv_padded(attention->value_size);
    tile_floats *outputs = (tile_floats *)(attention->outputs + row * value_size);
    for (int first = 0; first < value_size; first += TILE_ITEMS, outputs += TILE_ITEMS) {
        look_ahead(ahead);
        tile_floats sums[TILE_ITEMS];
        FOR_TILE (item, TILE_ITEMS, vector) sums[item][vector] = outputs[item][vector] * keep[vector];
        const f32x(*values)[TILE_ITEMS / LANES] = (const void *)(attention->values + first * BLOCK_WORDS);
        int position = 0;
        do {
            FOR_TILE (item, TILE_ITEMS, vector) {
                f32x four = load_floats(&values[position][item / LANES]);
                sums[item][vector] += weights[position][vector] * four[item % LANES];
            }
        } while (++position < count);
        FOR_TILE (item, TILE_ITEMS, vector) outputs[item][vector] = sums[item][vector];
    }
}

#include "kernels/vector/attention.h"

// Every type with a minimum gets its groups' sums as scaled floats, since Arm has no dot product of int16.
INLINE void quantise_block(int block, struct type_traits type, const float *values, int at,
                           struct int8_chunk *chunk) {
    f32x rounded[CHUNK / LANES];
    float scale = chunk->scales[at / block] = quantise(values, block, chunk->values + at, rounded);
    for (int first = at, group = at / type.group; first < at + block; first += type.group, group++) {
        int sum = vaddlvq_s8(vld1q_s8(chunk->values + first));
        if (type.group > VECTOR_BYTES) sum += vaddlvq_s8(vld1q_s8(chunk->values + first + VECTOR_BYTES));
        if (has_minimum(type))
            chunk->sums[group] = (float)sum * scale;
        else
            chunk->biases[group] = sum * -type.zero;
    }
}

KERNEL(quantise_activations, enum tensor_type id, const float *values, int columns,
       struct activations activations) {
    struct type_traits type = type_traits[id];
    for (int first = 0; first < columns; first += block_columns(type)) {
        struct int8_chunk *chunk =
            (struct int8_chunk *)(activations.chunks + first / CHUNK * activations.chunk_stride);
        if (has_super_blocks(type))
            quantise_block(SUPER_BLOCK, type, values + first, 0, chunk);
        else
            quantise_block(SMALL_BLOCK, type, values + first, first % CHUNK, chunk);
        if (has_codebook(type)) transpose_values(chunk);
    }
}

void install_neon(struct kernels *kernels) {
    install_rows(kernels);
    install_float_matmuls(kernels);
    install_quantised_matmuls(kernels);
    install_attention(kernels);
    for (int type = 0; type < TYPE_COUNT; type++)
        if (is_quantised(type_traits[type])) kernels->quantise[type] = quantise_activations;
}

DEFINE_PEAK(peak_int8_neon, 4, dot_step(4, (i32x)sum, left, right))
