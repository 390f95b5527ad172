// Expands a patch of quantised weights into lines for the tiles, exactly. Tiles cannot scale as they sum, and
// each trip of their sums through the vector units costs more than the product did. So:
//
// - A wide block's integer scales are multiplied into its levels. That takes up to 13 bits, cut into
//   a low and a high plane of bytes, the two sides of a line. The sums then run over all 256 columns.
// - Narrow blocks have a float scale for each span, on both operands. The sides take the even and the odd
//   spans, with zeros opposite, so that one step keeps two spans' sums apart.
#pragma once

#include "kernels/x86/amx/square.h"

#include "kernels/vector/unpack.h"

enum { HALVES = PANEL_ROWS / LANES, SPAN_LINES = SPAN / QUAD };

typedef uint8_t u8x __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16x __attribute__((vector_size(VECTOR_BYTES)));

// Half of a panel's rows.
struct planes {
    u32x lines[CHUNK / QUAD][SIDES];
    f32x scales[CHUNK_SPANS];   // of each span, or of a wide block's two planes
    f32x minimums[CHUNK_SPANS]; // of each block
    u32x minimum_pairs[MAX_GROUPS / 2];
};

// Q2_K's products fit a byte, and so do Q3_K's, -124 to 128, once negated.
INLINE int plane_count(struct type_traits type) { return has_super_blocks(type) && type.bits <= 3 ? 1 : 2; }
INLINE int plane_sign(struct type_traits type) {
    return plane_count(type) == 1 && !has_minimum(type) ? -1 : 1;
}

// The high plane counts 2 to this power. With minimums nothing is negative, and it is the scale that is cut,
// so that its part times a level stays within a byte.
INLINE int low_plane_bits(struct type_traits type) { return has_minimum(type) ? 8 - type.bits : 8; }

INLINE enum word_format plane_format(struct type_traits type, int side) {
    if (!is_quantised(type)) return BF16_PAIRS;
    if (side >= plane_count(type)) return UNUSED;
    bool holds_sign = !has_super_blocks(type) || side == plane_count(type) - 1;
    return holds_sign && !has_minimum(type) ? SIGNED_BYTES : UNSIGNED_BYTES;
}

INLINE u16x in_both_halves(i32x values) { return (u16x)((u32x)values << 16 | ((u32x)values & 0xffff)); }

// No byte carries into its neighbour, so one 16-bit product does two.
INLINE void fold_unsigned(struct type_traits type, u32x levels, i32x scale, u32x line[SIDES]) {
    u16x scales = in_both_halves(scale);
    line[0] = (u32x)((u16x)levels * (scales & (uint16_t)((1 << low_plane_bits(type)) - 1)));
    if (plane_count(type) == 2) line[1] = (u32x)((u16x)levels * (scales >> low_plane_bits(type)));
}

// The even and the odd bytes' products take 16 bits each, whose low and high bytes are then dealt out.
INLINE void fold_signed(struct type_traits type, u32x levels, i32x scale, u32x line[SIDES]) {
    u16x scales = in_both_halves(scale), zero = scales * (uint16_t)type.zero;
    u16x even = (u16x)_mm512_maddubs_epi16((__m512i)levels, (__m512i)(scales & 0xff)) - zero;
    u16x odd = (u16x)_mm512_maddubs_epi16((__m512i)levels, (__m512i)(scales << 8)) - zero;
    line[0] = (u32x)((even & 0xff) | odd << 8);
    if (plane_count(type) == 2) line[1] = (u32x)(even >> 8 | (odd & 0xff00));
}

INLINE void expand_wide_scales(struct type_traits type, const uint8_t *block, int row, i32x *subscales,
                               struct planes *to) {
    int groups = CHUNK / type.group;
    to->scales[0] = load_f16(block + 2 * row) * (float)plane_sign(type);
    to->scales[1] = to->scales[0] * (float)(1 << low_plane_bits(type));
    UNROLL
    for (int group = 0; group < groups; group++)
        subscales[group] = (unpack_subscale(type, block, row, group) - type.scale_zero) * plane_sign(type);
    if (!has_minimum(type)) return;
    to->minimums[0] = unpack_minimum(type, block, row);
    unpack_minimum_pairs(type, block, row, to->minimum_pairs);
}

INLINE void expand_wide_span(struct type_traits type, const uint8_t *block, int row, int span,
                             const i32x *subscales, struct planes *to) {
    UNROLL
    for (int quad = 0; quad < SPAN_LINES; quad++) {
        u32x levels = unpack_levels(type, block, row, span, quad),
             *line = to->lines[span * SPAN_LINES + quad];
        i32x scale = subscales[span * (SPAN / type.group) + quad * QUAD / type.group];
        if (has_minimum(type))
            fold_unsigned(type, levels, scale, line);
        else
            fold_signed(type, levels, scale, line);
    }
}

INLINE void expand_narrow_span(struct type_traits type, const uint8_t *block, int row, int span,
                               struct planes *to) {
    to->scales[span] = unpack_scale(type, block, row, 0);
    if (has_minimum(type)) to->minimums[span] = unpack_minimum(type, block, row);
    UNROLL
    for (int quad = 0; quad < SPAN_LINES; quad++) {
        u32x *line = to->lines[span * SPAN_LINES + quad];
        line[span & 1] = (u32x)((u8x)unpack_levels(type, block, row, 0, quad) - (uint8_t)type.zero);
        line[~span & 1] = (u32x){0};
    }
}
