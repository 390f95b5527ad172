// Decodes the i-quants of kernels/formats/codebook_layout.h, a span of a vector of rows at a time.
#pragma once

#include "kernels/formats/codebook_layout.h"
#include "kernels/vector/isa.h"

// A line of indices. Each higher bit is set where its plane has the bit that is set in that byte of `place`.
struct indices {
    u32x low_bytes, planes[MAX_HIGH_BITS], place;
};

INLINE u32x select_bits(uint32_t mask, u32x set, u32x clear) { return (set & mask) | (clear & ~mask); }

// Turns the entries of the even and the odd bytes into the entries' low and high bytes, or those back.
INLINE void transpose_byte_pairs(u32x pair[2]) {
    u32x first = select_bits(0x00ff00ff, pair[0], pair[1] << 8);
    pair[1] = select_bits(0x00ff00ff, pair[0] >> 8, pair[1]);
    pair[0] = first;
}

#if PERMUTES_BYTES

// The low and the high bytes of the entries. A lookup covers 128 entries, and each higher bit chooses between
// two.
INLINE void look_up_entries(struct type_traits type, struct indices indices, u32x pair[2]) {
    UNROLL
    for (int byte = 0; byte < 2; byte++) {
        u32x found[1 << MAX_HIGH_BITS];
        UNROLL
        for (int page = 0; page < 1 << high_bits(type); page++) {
            u32x some = look_up_256_bytes(codebook_bytes[byte] + type.codebook->first + 256 * page,
                                          indices.low_bytes);
            int bit = 0;
            UNROLL
            for (; page >> bit & 1; bit++)
                some = choose_bytes(indices.planes[bit], indices.place, some, found[bit]);
            found[bit] = some;
        }
        pair[byte] = found[high_bits(type)];
    }
}

#else

// The entries of the even and of the odd bytes.
INLINE void look_up_entries(struct type_traits type, struct indices indices, u32x pair[2]) {
    pair[0] = indices.low_bytes;
    pair[1] = (u32x){0};
    UNROLL
    for (int bit = 0; bit < high_bits(type); bit++)
        pair[1] |= (u32x)((u8x)(indices.planes[bit] & indices.place) == (u8x)indices.place) & 0x01010101U
                                                                                                  << bit;
    transpose_byte_pairs(pair);
    FOR_VECTORS (odd) pair[odd] = GATHER_HALVES(codebook_entries + type.codebook->first, pair[odd]);
}

INLINE u32x look_up_nibbles(const uint8_t *table, u32x bytes) {
    return look_up_bytes(table, bytes & 0x0f0f0f0f);
}

#endif

// `words` points at the first row's word in the block's first line, here and below.
INLINE struct indices load_indices(struct type_traits type, const uint8_t *words, int span, int line) {
    struct indices indices = {.low_bytes = load_words(words + span_offset(type, span) + line * LINE_BYTES),
                              .place = (has_spare_index_bits(type) ? SPARE_INDEX_BITS : 0x01010101U << span) +
                                       (u32x){0}};
    UNROLL
    for (int bit = 0; bit < high_bits(type); bit++)
        indices.planes[bit] = load_words(
            words + (has_spare_index_bits(type) ? signs_offset(type, span) : plane_offset(type, line, bit)));
    return indices;
}

INLINE u32x load_sign_words(struct type_traits type, const uint8_t *words, int span) {
    if (type.codebook->signs == SHIFT_BY_SPAN)
        return (u32x)((i32x)(load_words(words + subscales_offset(type)) << (31 - span_shift_bit(span))) >>
                      31);
    if (type.codebook->signs == SHIFT_BY_OCTET)
        return (u32x)((u16x)(load_words(words + octet_shifts_offset(type)) >> 2 * span & 0x00030003) *
                      0x5555);
    u16x stored = (u16x)load_words(words + signs_offset(type, span));
    return (u32x)(type.codebook->signs == SIGNS_EVEN ? stored ^ stored << 2 ^ stored >> 14 : stored);
}

// A span's quants, with each 16 columns transposed. Every code is put in a nibble with its sign, and that
// nibble looks up the quant. 2-bit codes and their signs stay where they are, so each arrangement has its own
// table.
INLINE void decode_span(struct type_traits type, const uint8_t *words, int span, u32x quants[SPAN_QUADS]) {
    bool has_octets = type.codebook->columns == OCTET;
    u32x signs = load_sign_words(type, words, span), pair[2];
    UNROLL
    for (int half = 0; half < 2; half++) {
        if (half < index_lines(type)) {
            look_up_entries(type, load_indices(type, words, span, half), pair);
            if (has_octets == PERMUTES_BYTES) transpose_byte_pairs(pair);
        }
        UNROLL
        for (int odd = 0; odd < 2; odd++) {
            u32x nibbles = has_octets ? select_bits(0x33333333U << 2 * odd, pair[half], signs)
                                      : select_bits(0x77777777, pair[odd], signs << (1 + 2 * odd - half));
            const uint8_t *table = type.table + has_octets * 16 * (2 * odd + half);
            quants[4 * half + odd] = look_up_nibbles(table, nibbles);
            quants[4 * half + odd + 2] = look_up_nibbles(table, nibbles >> 4);
        }
    }
}

// Puts activations in the order of those quants.
INLINE void transpose_values(struct int8_chunk *chunk) {
    typedef int8_t square __attribute__((vector_size(16), aligned(1), may_alias));
    square *squares = (square *)chunk->values;
    UNROLL
    for (int at = 0; at < CHUNK / (int)sizeof(square); at++)
        squares[at] = __builtin_shufflevector(squares[at], squares[at], 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10,
                                              14, 3, 7, 11, 15);
}
