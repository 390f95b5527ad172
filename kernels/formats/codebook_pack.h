// Moves one row's block of an i-quant into and out of the layout of kernels/formats/codebook_layout.h.
#pragma once

#include "kernels/formats/gguf_blocks.h"

// A span's signs in the order of their columns, as a sign word.
static inline uint32_t to_sign_word(uint32_t signs) {
    uint64_t bits = (signs & 0x55555555) << 1 | (signs >> 1 & 0x55555555);
    bits = (bits | bits << 16) & 0x0000ffff0000ffff;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
    bits = (bits | bits << 2) & 0x3333333333333333;
    bits = (bits | bits << 1) & 0x5555555555555555;
    return (uint32_t)(bits | bits >> 31);
}

static inline uint32_t from_sign_word(uint32_t word) {
    uint64_t bits = (word | (uint64_t)(word & 0xaaaaaaaa) << 31) & 0x5555555555555555;
    bits = (bits | bits >> 1) & 0x3333333333333333;
    bits = (bits | bits >> 2) & 0x0f0f0f0f0f0f0f0f;
    bits = (bits | bits >> 4) & 0x00ff00ff00ff00ff;
    bits = (bits | bits >> 8) & 0x0000ffff0000ffff;
    uint32_t signs = (uint32_t)(bits | bits >> 16);
    return (signs & 0x55555555) << 1 | (signs >> 1 & 0x55555555);
}

// The stored form of an even sign word, with `spare` at the 4 bits of `places`.
static inline uint32_t store_even_signs(uint32_t word, uint32_t places, uint32_t spare) {
    word ^= word << 2 & 0xfffcfffc;
    word ^= word << 4 & 0xfff0fff0;
    word ^= word << 8 & 0xff00ff00;
    uint32_t wrong = (word ^ spare) & places; // now one pair of bits for each half
    wrong = (wrong | wrong >> 6 | wrong >> 14) & 0x00030003;
    return word ^ wrong * 0x5555;
}

static inline uint32_t load_even_signs(uint32_t stored) {
    return stored ^ (stored << 2 & 0xfffcfffc) ^ (stored >> 14 & 0x00030003);
}

// Bit `bit` of the 4 indices of a line, or for bit 0 their low bytes.
INLINE uint32_t index_bytes(struct type_traits type, const uint16_t *indices, int line, int bit) {
    uint32_t word = 0;
    UNROLL
    for (int byte = 0; byte < WORD_BYTES; byte++)
        word |= (uint32_t)(uint8_t)(indices[entry_at(type, line, byte)] >> (bit ? 8 : 0)) << 8 * byte;
    return bit ? word >> (bit - 8) & 0x01010101 : word;
}

// `row` points at the row's word in the block's first line. The subscales' lines are written already.
INLINE void pack_entries(struct type_traits type, const struct quant_block *block, uint8_t *row) {
    uint32_t planes[2][MAX_HIGH_BITS] = {0}, shifts = 0;
    for (int span = 0; span < CHUNK_SPANS; span++) {
        const uint16_t *indices = block->indices + span * (SPAN / type.codebook->columns);
        UNROLL
        for (int line = 0; line < index_lines(type); line++) {
            write_u32(row + span_offset(type, span) + line * LINE_BYTES, index_bytes(type, indices, line, 0));
            UNROLL
            for (int bit = 0; bit < high_bits(type); bit++)
                planes[line][bit] |= index_bytes(type, indices, line, 8 + bit) << span;
        }
        uint32_t signs = to_sign_word(block->signs[span]);
        if (has_spare_index_bits(type))
            signs = store_even_signs(signs, SPARE_INDEX_BITS, index_bytes(type, indices, 0, 8) * 0xff);
        else if (has_spare_subscales(type))
            signs = store_even_signs(signs, 15 << SPARE_SUBSCALE_SHIFT,
                                     block->subscales[span] << SPARE_SUBSCALE_SHIFT);
        if (has_sign_lines(type)) write_u32(row + signs_offset(type, span), signs);
        shifts |= type.codebook->signs == SHIFT_BY_SPAN ? (signs & 1) << span_shift_bit(span)
                                                        : (signs & 0x00030003) << 2 * span;
    }
    for (int line = 0; !has_spare_index_bits(type) && line < index_lines(type); line++)
        for (int bit = 0; bit < high_bits(type); bit++)
            write_u32(row + plane_offset(type, line, bit), planes[line][bit]);
    if (type.codebook->signs == SHIFT_BY_OCTET) write_u32(row + octet_shifts_offset(type), shifts);
    if (type.codebook->signs == SHIFT_BY_SPAN)
        write_u32(row + subscales_offset(type), read_u32(row + subscales_offset(type)) | shifts);
}

INLINE uint32_t read_sign_word(struct type_traits type, const uint8_t *row, int span) {
    switch (type.codebook->signs) {
    case SIGNS_ANY: return read_u32(row + signs_offset(type, span));
    case SIGNS_EVEN: return load_even_signs(read_u32(row + signs_offset(type, span)));
    case SHIFT_BY_SPAN: return -(read_u32(row + subscales_offset(type)) >> span_shift_bit(span) & 1);
    default: return (read_u32(row + octet_shifts_offset(type)) >> 2 * span & 0x00030003) * 0x5555;
    }
}

static void unpack_entries(struct type_traits type, const uint8_t *row, struct quant_block *block) {
    int entries = SPAN / type.codebook->columns;
    for (int span = 0; span < CHUNK_SPANS; span++) {
        block->signs[span] = from_sign_word(read_sign_word(type, row, span));
        if (has_spare_subscales(type))
            block->subscales[span] = read_u32(row + signs_offset(type, span)) >> SPARE_SUBSCALE_SHIFT & 15;
        for (int at = 0; at < entries; at++) {
            int line = at / WORD_BYTES, byte = at % WORD_BYTES;
            int index = row[span_offset(type, span) + line * LINE_BYTES + byte];
            for (int bit = 0; bit < high_bits(type); bit++) {
                bool is_set = has_spare_index_bits(type)
                                  ? row[signs_offset(type, span) + byte] & SPARE_INDEX_BITS >> 8 * byte
                                  : row[plane_offset(type, line, bit) + byte] >> span & 1;
                index |= is_set << (8 + bit);
            }
            block->indices[span * entries + entry_at(type, line, byte)] = (uint16_t)index;
        }
    }
}

// A column's place in the type's table of quants: its code, with its sign above.
INLINE int signed_code(struct type_traits type, const struct quant_block *block, int column) {
    const struct codebook *book = type.codebook;
    int entry = codebooks.entries[book->first + block->indices[column / book->columns]];
    int bits = book->columns == OCTET ? 2 : 3, sign = (int)(block->signs[column / SPAN] >> column % SPAN & 1);
    return (entry >> code_shift(type, column % book->columns) & ((1 << bits) - 1)) | sign << bits;
}
