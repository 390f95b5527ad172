// Reads the quantised blocks of kernels/formats/layout.h, a vector of rows at a time. With a constant type
// each of these is a few shifts and masks, so a new type needs no code here.
#pragma once

// The levels of quad 0 to 7 of span `span` of a block, for the rows from `row`.
INLINE u32x unpack_levels(struct type_traits type, const uint8_t *block, int row, int span, int quad) {
    const uint8_t *lines = block + codes_offset(type) + span * type.bits * LINE_BYTES + row * WORD_BYTES;
    u32x codes = {0};
    UNROLL
    for (int part = 0; part < 2; part++) {
        struct code_field field = code_field(type.bits, part, quad);
        if (field.bits == 0) continue;
        u32x words = load_words(lines + field.line * LINE_BYTES);
        words = field.shift > field.position ? words >> (field.shift - field.position)
                                             : words << (field.position - field.shift);
        codes |= words & field_mask(field) << field.position;
    }
    return type.table ? look_up_bytes(type.table, codes) : codes;
}

// The word that holds the start of integer scales 2 * pair and the next.
INLINE u32x subscale_words(struct type_traits type, const uint8_t *block, int row, int pair, int lines_on) {
    int line = pair * type.scale_bits / 16 + lines_on;
    return load_words(block + subscales_offset(type) + line * LINE_BYTES + row * WORD_BYTES);
}

INLINE u32x unpack_subscale_pair(struct type_traits type, const uint8_t *block, int row, int pair) {
    int shift = pair * type.scale_bits % 16, here = MIN(type.scale_bits, 16 - shift);
    uint32_t all = ((1U << type.scale_bits) - 1) * 0x10001, low = ((1U << here) - 1) * 0x10001;
    u32x pairs = subscale_words(type, block, row, pair, 0) >> shift & low;
    return low == all ? pairs : pairs | (subscale_words(type, block, row, pair, 1) << here & (all ^ low));
}

INLINE i32x unpack_subscale(struct type_traits type, const uint8_t *block, int row, int index) {
    u32x pairs = unpack_subscale_pair(type, block, row, index / 2);
    return (i32x)(index % 2 ? pairs >> 16 : pairs & 0xffff);
}

INLINE void unpack_minimum_pairs(struct type_traits type, const uint8_t *block, int row, u32x *pairs) {
    int count = subscale_count(type) / 4;
    UNROLL
    for (int pair = 0; pair < count; pair++)
        pairs[pair] = unpack_subscale_pair(type, block, row, count + pair);
}

INLINE f32x unpack_scale(struct type_traits type, const uint8_t *block, int row, int group) {
    if (scale_bytes(type) == 1) return (f32x)((u32x)load_int8(block + row) << 24 >> 1) * 0.5F;
    f32x scale = load_f16(block + 2 * row);
    return has_super_blocks(type)
               ? scale * to_floats(unpack_subscale(type, block, row, group) - type.scale_zero)
               : scale;
}

// One byte of each word, in both its halves.
#ifndef BYTE_IN_HALVES
#define BYTE_IN_HALVES(words, byte) (((words) >> 8 * (byte)&0xff) * 0x10001)
#endif

// A wide block's integer scale, as the same int16 in both halves of each word.
INLINE u32x unpack_scale_twice(struct type_traits type, const uint8_t *block, int row, int group) {
    typedef int16_t halves __attribute__((vector_size(VECTOR_BYTES)));
    int pair = group / 2, byte = group % 2 * 2;
    u32x twice = type.scale_bits == 8
                     ? BYTE_IN_HALVES(subscale_words(type, block, row, pair, 0), byte + pair % 2)
                     : BYTE_IN_HALVES(unpack_subscale_pair(type, block, row, pair), byte);
    return (u32x)((halves)twice - (int16_t)type.scale_zero);
}

// Of the block; a wide one's groups each multiply it by an integer.
INLINE f32x unpack_minimum(struct type_traits type, const uint8_t *block, int row) {
    return load_f16(block + minimums_offset(type) + 2 * row);
}
