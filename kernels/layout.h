// How weights and activations lie in memory. Every ISA reads the same layout.
//
// A matrix is a run of panels of 32 rows, and a panel a run of blocks of 32 or 256 columns, so a thread reads
// sequential streams. Inside a block everything is a line: 4 bytes of each of the 32 rows. A vector loaded
// from a line therefore has one row in each lane, and no kernel sums across lanes.
//
//     quantised block:  32 scales | 32 minimums | lines of integer scales | for each 32 columns, `bits` lines
//     float block:      for each column 32 values; bf16 pairs two columns in each row's 4 bytes
//
// A panel is as large as its rows in the GGUF file, except for 1.5% of padding in IQ4_XS.
#pragma once

#include "kernels/types.h"

// Kernels are specialised by inlining with constant arguments, and their loops over registers unrolled.
// Sanitizers take minutes to compile that, and check the same code without it.
#ifdef SANITIZED
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

enum {
    PANEL_ROWS = 32,
    WORD_BYTES = 4,
    LINE_BYTES = PANEL_ROWS * WORD_BYTES,
    QUAD = 4,            // columns whose codes share a word, one in each byte
    SPAN = NARROW_BLOCK, // columns whose codes share a set of lines
    CHUNK = WIDE_BLOCK,  // columns that a kernel takes at a time
    MAX_GROUPS = CHUNK / 16,
};

INLINE void prefetch_bytes(const uint8_t *memory, int bytes) {
    for (int offset = 0; offset < bytes; offset += CACHE_LINE) __builtin_prefetch(memory + offset);
}

INLINE bool is_wide(struct type_traits type) { return type.block == WIDE_BLOCK; }
INLINE int block_columns(struct type_traits type) { return is_wide(type) ? WIDE_BLOCK : NARROW_BLOCK; }

// Bytes of the f16, or of the power of two, that scales one row of a block.
INLINE int scale_bytes(struct type_traits type) { return is_wide(type) ? 2 : type.scale_bits / 8; }

// Integer scales and minimums in one row of a block, scales first. The even ones are a bit stream over the
// low halves of consecutive lines' words and the odd ones over the high halves, so a shift yields a pair of
// int16.
INLINE int subscale_count(struct type_traits type) {
    return is_wide(type) ? WIDE_BLOCK / type.group * (1 + has_minimum(type)) : 0;
}

INLINE int subscale_lines(struct type_traits type) {
    return (subscale_count(type) * type.scale_bits + 31) / 32;
}

INLINE int minimums_offset(struct type_traits type) { return PANEL_ROWS * scale_bytes(type); }
INLINE int subscales_offset(struct type_traits type) {
    return minimums_offset(type) * (1 + has_minimum(type));
}

INLINE int codes_offset(struct type_traits type) {
    return subscales_offset(type) + subscale_lines(type) * LINE_BYTES;
}

INLINE int packed_block_bytes(struct type_traits type) {
    return codes_offset(type) + block_columns(type) / SPAN * type.bits * LINE_BYTES;
}

// Columns are padded with zeros to a whole block.
INLINE size_t panel_bytes(struct type_traits type, int columns) {
    return (size_t)divide_up(columns, block_columns(type)) * packed_block_bytes(type);
}

// A code is cut into a low and a high field of 1, 2, 4 or 8 bits (5 = 4 + 1), so that fields fill bytes.
struct field {
    int bits;     // 0 for the high field of a code that has none
    int position; // in the code
    int line;     // among the span's lines
    int shift;    // in each byte of that line
};

// Field 0 or 1 of the codes of quad 0 to 7 of a span.
INLINE struct field code_field(int code_bits, int field, int quad) {
    int low_bits = code_bits == 8 ? 8 : code_bits >= 4 ? 4 : 2;
    int position = field * low_bits, bits = field ? code_bits - low_bits : low_bits;
    return (struct field){bits, position, position + quad * bits / 8, quad * bits % 8};
}

// The field's bits in each byte of a word.
INLINE uint32_t field_mask(struct field field) { return ((1U << field.bits) - 1) * 0x01010101U; }

// 8 where levels fill a byte. Otherwise a group's dot product is no larger than that of 32 unsigned levels of
// this many bits, which tells an ISA how narrow its sums may be.
INLINE int dot_bits(struct type_traits type) {
    if (type.zero == BYTE_ZERO) return 8;
    int largest = has_minimum(type) ? 1 << type.bits : type.zero;
    return 32 - __builtin_clz(largest * type.group / SPAN - 1);
}

// An operand is activations made ready for one type of weights: [chunks of 256 columns][tokens].
// For float weights a chunk is 256 floats, or 256 bf16 where the ISA multiplies those. For the others:
struct int8_chunk {
    int8_t values[CHUNK];
    union {                               // for each group of the weights
        int32_t biases[MAX_GROUPS];       // -zero * the sum of its values
        float sums[MAX_GROUPS];           // with narrow blocks' minimums: that sum, scaled
        int16_t integer_sums[MAX_GROUPS]; // with wide blocks' minimums: that sum
    };
    float scales[CHUNK / SPAN]; // one for each block of the weights
};

INLINE size_t chunk_bytes(struct type_traits type) {
    return is_quantised(type) ? sizeof(struct int8_chunk) : CHUNK * sizeof(float);
}

INLINE bool same_operand(enum tensor_type left, enum tensor_type right) {
    struct type_traits a = type_traits[left], b = type_traits[right];
    return is_quantised(a) ? a.block == b.block && a.group == b.group && a.zero == b.zero : left == right;
}

// A vector of the KV cache is padded with zeros to whole spans: f16 values, or int8 and then an f16 a span.
INLINE int kv_padded(int size) { return (int)round_up(size, SPAN); }

INLINE int kv_vector_bytes(enum kv_type kv, int size) {
    return (int)stored_bytes(kv == KV_F16 ? TYPE_F16 : TYPE_Q8_0, kv_padded(size));
}
