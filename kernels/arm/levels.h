// What the Arm tiles read from a quantised block beyond kernels/vector/unpack.h: their dot products take
// signed bytes on both sides, and their shifts work on bytes.
#pragma once

#include "kernels/vector/unpack.h"

typedef uint8_t u8x __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t level_table __attribute__((vector_size(16), aligned(1), may_alias));

// The levels of quad 0 to 7 of a span of a patch less `zero`, for the rows from `row`.
INLINE u32x levels_less(int zero, struct type_traits type, const uint8_t *weights, int row, int span,
                        int quad) {
    const uint8_t *lines = block_of_span(type, weights, span) + codes_offset(type) +
                           has_super_blocks(type) * span * type.bits * LINE_BYTES + row * WORD_BYTES;
    u8x codes = {0};
    UNROLL
    for (int part = 0; part < 2; part++) {
        struct code_field field = code_field(type.bits, part, quad);
        if (field.bits == 0) continue;
        u8x bytes = (u8x)load_words(lines + field.line * LINE_BYTES);
        bytes = field.shift > field.position ? bytes >> (field.shift - field.position)
                                             : bytes << (field.position - field.shift);
        bool is_alone = field.position == 0 && field.shift + field.bits == 8;
        codes |= is_alone ? bytes : bytes & (uint8_t)(field_mask(field) << field.position);
    }
    if (!type.table) return (u32x)(codes - (uint8_t)zero);
    level_table table = *(const level_table *)type.table - (uint8_t)zero;
    return look_up_bytes((const uint8_t *)&table, (u32x)codes);
}

// Of a wide block: the f16 that scales all its groups, and a group's own integer.
INLINE f32x wide_scale(const uint8_t *block, int row) { return load_f16(block + 2 * row); }

INLINE u32x group_scale(struct type_traits type, const uint8_t *block, int row, int group) {
    return (u32x)(unpack_subscale(type, block, row, group) - type.scale_zero);
}

// What multiplies the block's minimum.
INLINE f32x group_minimum(struct type_traits type, const uint8_t *block, int row, int group) {
    return to_floats(unpack_subscale(type, block, row, CHUNK / type.group + group));
}
