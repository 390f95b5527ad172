// Reads the blocks of GGUF files. Each quantised type has a reader, read_NAME, for its codes and subscales.
#pragma once

#include "kernels/formats/codebook_layout.h"

// One row's block, between the file's layout and the panel's.
struct quant_block {
    union {
        uint8_t codes[SUPER_BLOCK];
        struct { // in an i-quant
            uint16_t indices[SUPER_BLOCK / QUAD];
            uint32_t signs[CHUNK_SPANS]; // or shifts: a bit for each column
        };
    };
    uint8_t subscales[2 * SUPER_BLOCK / 16]; // each group's scale, then each group's minimum
    uint16_t scale, minimum;                 // f16, or for MXFP4 a biased exponent
};

// Files keep consecutive runs of `run` values in successive `bits`-bit fields of the same `run` bytes, and
// move on to the next bytes when those are full. Adds `count` such fields to `values`, from bit `position`.
INLINE void add_fields(uint8_t *restrict values, int count, const uint8_t *restrict bytes, int run, int bits,
                       int position) {
    uint64_t mask = ((1ULL << bits) - 1) * 0x0101010101010101;
    int step = MIN(run, 8);
    UNROLL
    for (int first = 0; first < count; first += step) {
        int bit = first / run * bits;
        uint64_t fields = 0, sum = 0;
        memcpy(&fields, bytes + bit / 8 * run + first % run, step);
        if (position) memcpy(&sum, values + first, step);
        sum |= (fields >> bit % 8 & mask) << position;
        memcpy(values + first, &sum, step);
    }
}

// The eight 6-bit scales and minimums of Q4_K and Q5_K, in 12 bytes.
static void read_six_bit_pairs(const uint8_t *bytes, uint8_t *subscales) {
    uint32_t words[3];
    memcpy(words, bytes, sizeof words);
    for (int kind = 0; kind < 2; kind++) {
        uint32_t halves[2] = {words[kind] & 0x3f3f3f3f,
                              (words[2] >> 4 * kind & 0x0f0f0f0f) | (words[kind] >> 2 & 0x30303030)};
        memcpy(subscales + 8 * kind, halves, sizeof halves);
    }
}

// Q5_0 and Q5_1: 32 fifth bits in order, then the nibbles.
static void read_five_bits(const uint8_t *bytes, uint8_t *codes) {
    add_fields(codes, 32, bytes + 4, 16, 4, 0);
    for (int byte = 0; byte < 4; byte++) {
        uint64_t one_in_each = bytes[byte] * 0x0101010101010101ULL & 0x8040201008040201, eight;
        memcpy(&eight, codes + 8 * byte, sizeof eight);
        eight |= (one_in_each + 0x7f7f7f7f7f7f7f7f) >> 3 & 0x1010101010101010;
        memcpy(codes + 8 * byte, &eight, sizeof eight);
    }
}

static void to_unsigned(uint8_t *restrict values, const uint8_t *restrict bytes, int count) {
    for (int index = 0; index < count; index++) values[index] = bytes[index] ^ BYTE_ZERO;
}

static void read_q8_0(const uint8_t *stored, struct quant_block *block) {
    to_unsigned(block->codes, stored + 2, 32);
}

static void read_q4_0(const uint8_t *stored, struct quant_block *block) {
    add_fields(block->codes, 32, stored + 2, 16, 4, 0);
}

static void read_q4_1(const uint8_t *stored, struct quant_block *block) {
    add_fields(block->codes, 32, stored + 4, 16, 4, 0);
}

static void read_q5_0(const uint8_t *stored, struct quant_block *block) {
    read_five_bits(stored + 2, block->codes);
}

static void read_q5_1(const uint8_t *stored, struct quant_block *block) {
    read_five_bits(stored + 4, block->codes);
}

static void read_iq4_nl(const uint8_t *stored, struct quant_block *block) { read_q4_0(stored, block); }

static void read_mxfp4(const uint8_t *stored, struct quant_block *block) {
    add_fields(block->codes, 32, stored + 1, 16, 4, 0);
}

static void read_q2_k(const uint8_t *stored, struct quant_block *block) {
    add_fields(block->subscales, 32, stored, 16, 4, 0);
    add_fields(block->codes, 256, stored + 16, 32, 2, 0);
}

static void read_q3_k(const uint8_t *stored, struct quant_block *block) {
    add_fields(block->codes, 256, stored + 32, 32, 2, 0);
    add_fields(block->codes, 256, stored, 32, 1, 2);
    add_fields(block->subscales, 16, stored + 96, 8, 4, 0);
    add_fields(block->subscales, 16, stored + 104, 4, 2, 4);
}

static void read_q4_k(const uint8_t *stored, struct quant_block *block) {
    read_six_bit_pairs(stored + 4, block->subscales);
    add_fields(block->codes, 256, stored + 16, 32, 4, 0);
}

static void read_q5_k(const uint8_t *stored, struct quant_block *block) {
    read_six_bit_pairs(stored + 4, block->subscales);
    add_fields(block->codes, 256, stored + 48, 32, 4, 0);
    add_fields(block->codes, 256, stored + 16, 32, 1, 4);
}

static void read_q6_k(const uint8_t *stored, struct quant_block *block) {
    add_fields(block->codes, 256, stored, 64, 4, 0);
    add_fields(block->codes, 256, stored + 128, 32, 2, 4);
    to_unsigned(block->subscales, stored + 192, 16);
}

static void read_iq4_xs(const uint8_t *stored, struct quant_block *block) {
    add_fields(block->subscales, 8, stored + 4, 1, 4, 0);
    add_fields(block->subscales, 8, stored + 2, 1, 2, 4);
    add_fields(block->codes, 256, stored + 8, 16, 4, 0);
}

// Four fields of 7 signs, each completed with an eighth that makes their number even.
static uint32_t even_signs(uint32_t fields) {
    uint32_t signs =
        (fields & 0x7f) | (fields << 1 & 0x7f00) | (fields << 2 & 0x7f0000) | (fields << 3 & 0x7f000000);
    uint32_t parity = signs ^ signs << 4;
    parity ^= parity << 2;
    return signs | ((parity ^ parity << 1) & 0x80808080);
}

// Indices whose low bytes are in order, as are their `bits` higher bits in `high`.
INLINE void read_indices(uint16_t *restrict indices, int count, const uint8_t *restrict low, uint32_t high,
                         int bits) {
    UNROLL
    for (int at = 0; at < count; at++)
        indices[at] = (uint16_t)(low[at] | (high >> at * bits & ((1U << bits) - 1)) << 8);
}

INLINE void read_signs_and_subscale(const uint8_t *bytes, int span, struct quant_block *block) {
    block->signs[span] = even_signs(read_u32(bytes));
    block->subscales[span] = bytes[3] >> 4;
}

static void read_iq1_s(const uint8_t *stored, struct quant_block *block) {
    for (int span = 0; span < CHUNK_SPANS; span++) {
        uint32_t rest = read_u16(stored + 34 + 2 * span);
        read_indices(block->indices + 4 * span, 4, stored + 2 + 4 * span, rest, 3);
        block->subscales[span] = rest >> 12 & 7;
        block->signs[span] = -(rest >> 15);
    }
}

// Its scale is the top nibbles of the four 16-bit words that hold the subscales.
static void read_iq1_m(const uint8_t *stored, struct quant_block *block) {
    memset(block->signs, 0, sizeof block->signs);
    UNROLL
    for (int octet = 0; octet < 32; octet++) {
        uint32_t nibble = stored[32 + octet / 2] >> octet % 2 * 4;
        read_indices(block->indices + octet, 1, stored + octet, nibble, 3);
        block->signs[octet / 4] |= (nibble >> 3 & 1) * 0xff << octet % 4 * OCTET;
    }
    block->scale = 0;
    for (int word = 0; word < 4; word++) {
        int fields = read_u16(stored + 48 + 2 * word);
        for (int at = 0; at < 4; at++) block->subscales[4 * word + at] = fields >> 3 * at & 7;
        block->scale |= fields >> 12 << 4 * word;
    }
}

static void read_iq2_xxs(const uint8_t *stored, struct quant_block *block) {
    for (int span = 0; span < CHUNK_SPANS; span++) {
        read_indices(block->indices + 4 * span, 4, stored + 2 + 8 * span, 0, 0);
        read_signs_and_subscale(stored + 6 + 8 * span, span, block);
    }
}

static void read_iq2_xs(const uint8_t *stored, struct quant_block *block) {
    for (int span = 0; span < CHUNK_SPANS; span++) {
        uint32_t fields = 0;
        UNROLL
        for (int octet = 0; octet < 4; octet++) {
            uint32_t both = read_u16(stored + 2 + 8 * span + 2 * octet);
            block->indices[4 * span + octet] = both & 511;
            fields |= both >> 9 << 7 * octet;
        }
        block->signs[span] = even_signs(fields);
    }
    add_fields(block->subscales, 16, stored + 66, 1, 4, 0);
}

static void read_iq2_s(const uint8_t *stored, struct quant_block *block) {
    for (int span = 0; span < CHUNK_SPANS; span++)
        read_indices(block->indices + 4 * span, 4, stored + 2 + 4 * span, stored[66 + span], 2);
    memcpy(block->signs, stored + 34, sizeof block->signs);
    add_fields(block->subscales, 16, stored + 74, 1, 4, 0);
}

static void read_iq3_xxs(const uint8_t *stored, struct quant_block *block) {
    for (int span = 0; span < CHUNK_SPANS; span++) {
        read_indices(block->indices + 8 * span, 8, stored + 2 + 8 * span, 0, 0);
        read_signs_and_subscale(stored + 66 + 4 * span, span, block);
    }
}

static void read_iq3_s(const uint8_t *stored, struct quant_block *block) {
    for (int span = 0; span < CHUNK_SPANS; span++)
        read_indices(block->indices + 8 * span, 8, stored + 2 + 8 * span, stored[66 + span], 1);
    memcpy(block->signs, stored + 74, sizeof block->signs);
    add_fields(block->subscales, 8, stored + 106, 1, 4, 0);
}

INLINE void read_block(enum tensor_type id, const uint8_t *stored, struct quant_block *block) {
    struct type_traits type = type_traits[id];
    block->scale = scale_bytes(type) == 1 ? stored[type.scale_at] : read_u16(stored + type.scale_at);
    block->minimum = read_u16(stored + type.minimum_at);
    if (!has_super_blocks(type)) block->minimum ^= 0x8000; // Q4_1 and Q5_1 add theirs
#define READ_IF(each, name, ...)                                                                             \
    if (id == (each)) read_##name(stored, block);
    QUANTISED_TYPES(READ_IF)
    for (int at = 0; has_codebook(type) && has_bins(type) && at < SUPER_BLOCK / OCTET; at++)
        block->indices[at] = codebooks.indices[type.codebook->first + block->indices[at]];
}

// A block's size is the sum of its parts, and packing adds under 3% to it.
#define ASSERT_SIZES(type, name, id, block, bytes, packed, encoding, bits, group, zero, scale_bits, ...)     \
    _Static_assert(8 * (bytes) == (block) * (bits) + ((zero) ? 1 : 2) * ((block) / (group) * (scale_bits) +  \
                                                                         ((block) == SUPER_BLOCK ? 16 : 0)), \
                   "the size of a " #name " block");                                                         \
    _Static_assert((packed) >= (bytes) && 100 * (packed) < 103 * (bytes), "the packed size of " #name);
PLAIN_TYPES(ASSERT_SIZES)
