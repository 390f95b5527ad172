// How packed weights lie in memory. Every ISA reads the same layout.
//
// A matrix is a run of panels of 32 rows, and a panel a run of blocks of 32 or 256 columns, so a thread reads
// sequential streams. Inside a block everything is a line: 4 bytes of each of the 32 rows. A vector loaded
// from a line therefore has one row in each lane, and no kernel sums across lanes.
//
//     quantised block:  32 scales | 32 minimums | lines of subscales | each span's codes
//     float block:      for each column 32 values; bf16 pairs two columns in each row's 4 bytes
//
// A code is the bits that are stored for a quant. Kernels never read codes themselves: they call
// unpack_quants (kernels/vector/unpack.h), and take every size from the type's `packed_bytes`.
// kernels/formats/codebook_layout.h has what differs for the i-quants.
#pragma once

#include "kernels/formats/formats.h"

enum {
    WORD_BYTES = 4,
    LINE_BYTES = PANEL_ROWS * WORD_BYTES,
    SPAN_QUADS = SPAN / QUAD,
    CHUNK_SPANS = CHUNK / SPAN,
};

// Two i-quants keep their subscales among their signs.
INLINE bool has_spare_subscales(struct type_traits type) {
    return has_codebook(type) && type.codebook->signs == SIGNS_EVEN && type.codebook->index_bits == 8;
}

// Subscales in one row of a block: the groups' scales, then their minimums. The even ones are a bit stream
// over the low halves of consecutive lines' words and the odd ones over the high halves, so a shift yields a
// pair of int16.
INLINE int subscale_count(struct type_traits type) {
    return has_super_blocks(type) && !has_spare_subscales(type)
               ? SUPER_BLOCK / type.group * (1 + has_minimum(type))
               : 0;
}

INLINE int subscale_lines(struct type_traits type) {
    return (subscale_count(type) * type.scale_bits + 31) / 32;
}

// IQ1_M has no room for the unused half of its second line, which is therefore the rows' bytes of the even
// stream, and then those of the odd one.
INLINE bool is_short_line(struct type_traits type, int line) {
    return has_codebook(type) && type.scale_bits == 3 && line == 1;
}

// Bytes from the start of a block.
INLINE int minimums_offset(struct type_traits type) { return PANEL_ROWS * scale_bytes(type); }
INLINE int subscales_offset(struct type_traits type) {
    return minimums_offset(type) * (1 + has_minimum(type));
}

INLINE int codes_offset(struct type_traits type) {
    return subscales_offset(type) + subscale_lines(type) * LINE_BYTES;
}

INLINE int packed_block_bytes(struct type_traits type) { return PANEL_ROWS * type.packed_bytes; }

// The codes fill the rest of a block, in equal parts for its spans.
INLINE int span_code_bytes(struct type_traits type) {
    return (packed_block_bytes(type) - codes_offset(type)) / (block_columns(type) / SPAN);
}

// The block that holds a span of the chunk at `weights`.
INLINE const uint8_t *block_of_span(struct type_traits type, const uint8_t *weights, int span) {
    return has_super_blocks(type) ? weights : weights + span * packed_block_bytes(type);
}

// A code is cut into a low and a high field of 1, 2, 4 or 8 bits (5 = 4 + 1), so that fields fill bytes.
struct code_field {
    int bits;     // 0 for the high field of a code that has none
    int position; // in the code
    int line;     // among the span's lines
    int shift;    // in each byte of that line
};

// Field 0 or 1 of the codes of quad 0 to 7 of a span.
INLINE struct code_field code_field(int code_bits, int field, int quad) {
    int low_bits = code_bits == 8 ? 8 : code_bits >= 4 ? 4 : 2;
    int position = field * low_bits, bits = field ? code_bits - low_bits : low_bits;
    return (struct code_field){bits, position, position + quad * bits / 8, quad * bits % 8};
}

// The field's bits in each byte of a word.
INLINE uint32_t field_mask(struct code_field field) { return ((1U << field.bits) - 1) * 0x01010101U; }

// How narrow an ISA's sums may be. It is 8 where quants fill a byte. Otherwise a group's dot product is no
// larger than that of 32 unsigned quants of this many bits.
INLINE int dot_bits(struct type_traits type) {
    if (type.zero == BYTE_ZERO) return 8;
    int largest = has_minimum(type) ? 1 << type.bits : type.zero;
    int bits = 32 - __builtin_clz(largest * type.group / SPAN - 1);
    return has_codebook(type) && bits > 4 ? 7 : bits; // the widths between suit only types without a zero
}

// Whether a quant times its subscale fits a byte, so that a whole super-block can share one sum. That holds
// for Q2_K, and for Q3_K (-124 to 128) once negated.
INLINE bool scaled_quants_fit_bytes(struct type_traits type) {
    return has_super_blocks(type) && type.encoding == ENCODING_LINEAR && type.bits + type.scale_bits <= 9;
}
