// Quantises activations to the int8 chunks that quantised weights multiply, and reads their group sums.
#pragma once

#include "kernels/vector/codebook.h"
#include "kernels/vector/math.h"

// Sums each group of the chunk's integers, which `rounded` holds as floats.
INLINE void sum_groups(int group, const f32x *rounded, f32x sums[MAX_GROUPS / LANES]) {
    UNROLL
    for (int first = 0; first < MAX_GROUPS; first += LANES) {
        f32x parts[LANES];
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            parts[lane] = splat(0);
            UNROLL
            for (int at = (first + lane) * group; at < MIN(CHUNK, (first + lane + 1) * group); at += LANES)
                parts[lane] += rounded[at / LANES];
        }
        sum_runs(parts, LANES, LANES);
        sums[first / LANES] = parts[0];
    }
}

INLINE void quantise_chunk(int block, struct type_traits type, const float *values, int count,
                           struct int8_chunk *chunk) {
    f32x rounded[CHUNK / LANES], sums[MAX_GROUPS / LANES];
    UNROLL
    for (int at = 0; at < CHUNK; at += block) {
        static const float zeros[SMALL_BLOCK];
        chunk->scales[at / block] =
            quantise(at < count ? values + at : zeros, block, chunk->values + at, rounded + at / LANES);
    }
    if (type.group == 16)
        sum_groups(16, rounded, sums);
    else
        sum_groups(32, rounded, sums);
    UNROLL
    for (int group = 0; group < MAX_GROUPS; group += LANES) {
        f32x some = sums[group / LANES];
        if (!has_minimum(type))
            store_words(chunk->biases + group, (u32x)round_to_integers(some * (float)-type.zero));
        else if (block == SUPER_BLOCK)
            store_int16(chunk->integer_sums + group, round_to_integers(some));
        else
            store_floats(chunk->sums + group, some);
    }
    if (has_minimum(type) && block == SMALL_BLOCK)
        for (int span = 0; span < CHUNK / SPAN; span++) chunk->sums[span] *= chunk->scales[span];
}

KERNEL(quantise_activations, enum tensor_type id, const float *values, int columns,
       struct activations activations) {
    struct type_traits type = type_traits[id];
    for (int first = 0; first < columns; first += CHUNK, activations.chunks += activations.chunk_stride) {
        struct int8_chunk *chunk = (struct int8_chunk *)activations.chunks;
        if (has_super_blocks(type))
            quantise_chunk(SUPER_BLOCK, type, values + first, CHUNK, chunk);
        else
            quantise_chunk(SMALL_BLOCK, type, values + first, columns - first, chunk);
        if (has_codebook(type)) transpose_values(chunk);
    }
}

// The sum over groups of the minimum's subscale times the activations' sum. It is yet to be scaled.
INLINE f32x minimums_dot(struct type_traits type, const u32x *minimum_pairs, const struct int8_chunk *chunk) {
    i32x dot = {0};
    UNROLL
    for (int pair = 0; pair < CHUNK / type.group / 2; pair++)
        dot = dot_int16(dot, minimum_pairs[pair], splat_word(chunk->integer_sums + 2 * pair));
    return to_floats(dot);
}
