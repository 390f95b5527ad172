// How the i-quants lie in a panel. They keep the file's size, but their bits are reordered so
// that a vector of rows is decoded in registers.
//
//     block:  32 scales | lines of subscales | planes | each span's lines
//     span:   a line of indices for every 4 entries | a line of signs
//
// A line of indices has their low bytes, and a plane one higher bit of each, at bit `span` of the same byte.
//
// An entry is 16 bits, with a code for each weight. Masking one field out of 4 bytes of entries yields
// columns 0, 4, 8 and 12, so the kernels multiply each 16 columns transposed 4 x 4, and activations are
// stored to match.
#pragma once

#include "kernels/formats/layout.h"

enum {
    OCTET = 8, // columns whose signs are stored together
    CODEBOOK_ENTRIES = 4608,
    BINS = 128,
    MAX_HIGH_BITS = 3, // of an index, above its low byte
};

// Each table holds all the codebooks in a row. They are filled before main starts.
//
// The two largest are renumbered, so that their high bytes take few lookups: an index's low 7 bits are its
// bin, and a bin's entries have only two high bytes between them. For those, bytes[0] has the rank of the low
// byte, and in its top bit which of the two applies; bytes[1] has each bin's first high byte, and then each
// bin's second.
extern const struct codebook_tables {
    _Alignas(CACHE_LINE) uint8_t bytes[2][CODEBOOK_ENTRIES]; // the entries' low and high bytes
    uint8_t ranked_bytes[BINS];
    uint16_t entries[CODEBOOK_ENTRIES];
    uint16_t indices[CODEBOOK_ENTRIES]; // into those, for each index of a file
} codebooks;

INLINE bool has_bins(struct type_traits type) { return type.codebook->index_bits >= 10; }

// An entry has 8 codes of 2 bits in order, or 4 codes of 3 bits in its nibbles 0, 2, 1 and 3.
INLINE int code_shift(struct type_traits type, int column) {
    return type.codebook->columns == OCTET ? 2 * column : column % 2 * 8 + column / 2 * 4;
}

INLINE int index_lines(struct type_traits type) { return SPAN / type.codebook->columns / WORD_BYTES; }
INLINE int high_bits(struct type_traits type) { return type.codebook->index_bits - 8; }
INLINE bool has_sign_lines(struct type_traits type) { return type.codebook->signs <= SIGNS_EVEN; }

// Which of a span's entries a byte of a line indexes. Octets alternate between the two sets of 16 columns.
INLINE int entry_at(struct type_traits type, int line, int byte) {
    return index_lines(type) == 1 ? byte % 2 * 2 + byte / 2 : line * WORD_BYTES + byte;
}

// Bytes from the start of a block.
INLINE int span_offset(struct type_traits type, int span) {
    int lines = index_lines(type) + has_sign_lines(type);
    return packed_block_bytes(type) - (CHUNK_SPANS - span) * lines * LINE_BYTES;
}

INLINE int signs_offset(struct type_traits type, int span) {
    return span_offset(type, span) + index_lines(type) * LINE_BYTES;
}

INLINE int plane_offset(struct type_traits type, int line, int bit) {
    return span_offset(type, 0) - (1 + line * high_bits(type) + bit) * LINE_BYTES;
}

// A sign word has a span's 32 signs. Its halves hold the first and the second octet of 16 columns; the even
// bits are for the span's first 16, and the odd bits for its last. Column c's sign is in pair c ^ 1, beside
// its code.
//
// Even signs are stored as a word that gives the sign word when each half is XORed with itself rotated by 2.
// Inverting all 8 bits of an octet then changes nothing, so one bit of each is spare. The spare bits hold the
// ninth bits of the indices, one in each byte, or else the subscale.
static const uint32_t SPARE_INDEX_BITS = 0x80408040;
enum { SPARE_SUBSCALE_SHIFT = 14 };

INLINE bool has_spare_index_bits(struct type_traits type) {
    return type.codebook->signs == SIGNS_EVEN && high_bits(type) > 0;
}

// The IQ1 types have no signs, but shift all the weights of a span or an octet up or down. A span's shift is
// a bit above the subscales in their line. The octets' have a line of their own, with a pair of bits of the
// sign word for each span.
INLINE int span_shift_bit(int span) { return 12 + span / 2 + span % 2 * 16; }
INLINE int octet_shifts_offset(struct type_traits type) { return plane_offset(type, 0, high_bits(type)); }
