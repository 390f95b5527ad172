// Turns activations into int8 chunks. Every type with a minimum gets its groups' sums as scaled floats,
// since Arm has no dot product of int16.
#pragma once

#include "kernels/vector/math.h"

INLINE void prepare_block(int block, struct type_traits type, const float *values, int at,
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

static void prepare_int8(enum tensor_type id, const float *values, int columns,
                         struct activations activations) {
    struct type_traits type = type_traits[id];
    for (int first = 0; first < columns; first += block_columns(type)) {
        struct int8_chunk *chunk =
            (struct int8_chunk *)(activations.chunks + first / CHUNK * activations.chunk_stride);
        if (has_super_blocks(type))
            prepare_block(SUPER_BLOCK, type, values + first, 0, chunk);
        else
            prepare_block(SMALL_BLOCK, type, values + first, first % CHUNK, chunk);
    }
}
