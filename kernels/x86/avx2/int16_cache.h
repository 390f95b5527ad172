// Converts a block of the KV cache to pairs of int16, whose dot products can run at twice the rate of fp32.
//
// A cached vector is scaled so that its largest element is LARGEST_CACHED. On the other side, a query or a
// block's softmax weights are scaled so that no element exceeds LARGEST_FACTOR, and the magnitudes that go
// into one sum total no more than FACTORS_SUM. So an element of each side adds up in int16, and no int32 sum
// overflows. A typical element keeps 11 bits or more, where bf16 keeps 8.
#pragma once

#include "kernels/vector/kv_words.h"

static const float LARGEST_CACHED = 8000, LARGEST_FACTOR = 24000, FACTORS_SUM = 260000;
static const float LEAST_SCALE = 1e-30F; // so that a vector of zeros has an inverse

// What one integer step stands for, if `steps` of them make `full`. NaN stays NaN, and so reaches the output.
INLINE f32x scale_for(f32x full, float steps) { return larger(splat(LEAST_SCALE), full * (1 / steps)); }

// Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits, and fuses with the scaling before it.
INLINE u32x pair_up(f32x low, f32x high) {
    return (u32x)_mm256_blend_epi16((__m256i)(low + 0x1.8p23F), (__m256i)((u32x)(high + 0x1.8p23F) << 16),
                                    0xaa);
}

INLINE u32x add_pairs(u32x left, u32x right) { return (u32x)_mm256_add_epi16((__m256i)left, (__m256i)right); }

INLINE u32x larger_pairs(u32x left, u32x right) {
    return (u32x)_mm256_max_epu16((__m256i)left, (__m256i)right);
}

// Where multiplying and adding are separate instructions, the multipliers are the scarcer. Winograd's form
//
//     (a + y)(b + x) = ax + by + ab + xy
//
// needs one multiplication for two products, and is 17% faster on Zen 3. The terms ab and xy, called
// surpluses here, each depend on one side only, so they are summed beforehand and subtracted.
INLINE i32x dot_two_pairs(i32x sum, u32x a, u32x b, u32x x, u32x y) {
    return SUMS_IN_INT16 ? dot_int16(sum, add_pairs(a, y), add_pairs(b, x))
                         : dot_int16(dot_int16(sum, a, x), b, y);
}

INLINE u32x add_surplus(u32x surplus, u32x first, u32x second) {
    return SUMS_IN_INT16 ? (u32x)dot_int16((i32x)surplus, first, second) : surplus;
}

// The sum of each vector's lanes, in order.
INLINE u32x sum_each(const u32x vectors[LANES]) {
    const __m256i *words = (const __m256i *)vectors;
    __m256i low = _mm256_hadd_epi32(_mm256_hadd_epi32(words[0], words[1]),
                                    _mm256_hadd_epi32(words[2], words[3])),
            high = _mm256_hadd_epi32(_mm256_hadd_epi32(words[4], words[5]),
                                     _mm256_hadd_epi32(words[6], words[7]));
    return (u32x)_mm256_blend_epi32(low, high, 0xf0) + (u32x)_mm256_permute2x128_si256(low, high, 0x21);
}

enum {
    SPAN_PAIRS = SPAN / 2,
    PART_SPANS = 6, // of a key in one int32 sum; more would leave the query too few bits
    PART = PART_SPANS * SPAN,
    STEP_POSITIONS = 4,
    BLOCK_STEPS = ATTENTION_BLOCK / STEP_POSITIONS,
};

// A pair is two elements of a key that lie LANES apart. A step takes two pairs that lie LANES apart.
struct key_part {
    uint32_t surpluses[ATTENTION_BLOCK];
    uint32_t spans[PART_SPANS][ATTENTION_BLOCK][SPAN_PAIRS];
};

struct paired_keys {
    float scales[ATTENTION_BLOCK];
    struct key_part parts[]; // the last ends with the key
};

// A pair is one element of two consecutive values. A step takes two consecutive pairs.
struct value_strip {
    uint32_t pairs[BLOCK_STEPS][2][LANES];
    uint32_t surpluses[BLOCK_STEPS][LANES]; // up to and including each step
};

struct paired_values {
    float scales[ATTENTION_BLOCK];
    struct value_strip strips[];
};

// The keys, or the values, of a block.
struct cached_block {
    const uint8_t *vectors;
    int row_bytes, size, count;
    float inverses[ATTENTION_BLOCK];     // of the scales
    int16_t (*factors)[ATTENTION_BLOCK]; // for each span of q8_0: its scale times that, in 128ths
};

// The largest magnitude of each of LANES positions. As integers, magnitudes sort like floats, with NaN on
// top.
INLINE f32x largest_f16(const struct cached_block *block, int position) {
    const uint8_t *vectors = block->vectors + position * block->row_bytes;
    u32x largest[LANES];
    UNROLL
    for (int lane = 0; lane < LANES; lane++) largest[lane] = (u32x){0};
    for (int at = 0; at < 2 * block->size; at += VECTOR_BYTES) {
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            largest[lane] =
                larger_pairs(largest[lane], load_words(vectors + lane * block->row_bytes + at) & 0x7fff7fff);
    }
    f32x columns[LANES];
    UNROLL
    for (int lane = 0; lane < LANES; lane++) columns[lane] = (f32x)largest[lane];
    transpose(columns);
    u32x pairs = (u32x)columns[0];
    UNROLL
    for (int lane = 1; lane < LANES; lane++) pairs = larger_pairs(pairs, (u32x)columns[lane]);
    return _mm256_cvtph_ps(narrow_to_int16((i32x)(larger_pairs(pairs, pairs << 16) >> 16)));
}

// Leaves each span's scale, as f16, where its factor will be.
INLINE void collect_span_scales(const struct cached_block *block) {
    for (int span = 0; span < block->size / SPAN; span++) {
        const uint8_t *scale = block->vectors + block->size + 2 * span;
        for (int first = 0; first < block->count; first += LANES) {
            UNROLL
            for (int lane = 0; lane < LANES; lane++, scale += block->row_bytes) {
                int16_t *factor = &block->factors[span][first + lane];
                *factor = (int16_t)read_u16(scale);
                __asm__("" : "+m"(*factor)); // or gcc builds a vector of them, lane by lane
            }
        }
    }
}

INLINE f32x largest_q8_0(const struct cached_block *block, int position) {
    u32x largest = {0};
    for (int span = 0; span < block->size / SPAN; span++)
        largest = larger_words(largest, (u32x)load_f16(block->factors[span] + position) & INT32_MAX);
    return (f32x)largest * INT8_MAX;
}

INLINE void find_scales(enum kv_type kv, struct cached_block *block, float *scales) {
    if (kv == KV_Q8_0) collect_span_scales(block);
    for (int first = 0; first < block->count; first += LANES) {
        f32x some = scale_for((kv == KV_F16 ? largest_f16 : largest_q8_0)(block, first), LARGEST_CACHED);
        store_floats(scales + first, some);
        store_floats(block->inverses + first, 1 / some);
    }
    for (int span = 0; kv == KV_Q8_0 && span < block->size / SPAN; span++)
        for (int first = 0; first < block->count; first += LANES) {
            int16_t *factors = block->factors[span] + first;
            store_int16(factors,
                        round_to_integers(load_f16(factors) * load_floats(block->inverses + first) * 128));
        }
}

// `bytes` is 16 int8, twice. Word i becomes bytes i and i + LANES as int16, each times its factor.
INLINE u32x pair_bytes(u32x bytes, u32x factors) {
    i32x sources = lane_numbers() << 8 | (lane_numbers() + LANES) << 24 | 0x800080;
    return (u32x)_mm256_mulhrs_epi16(_mm256_shuffle_epi8((__m256i)bytes, (__m256i)sources), (__m256i)factors);
}

// The pairs of a key's 2 * LANES elements from `at` in a span.
INLINE u32x key_pairs(enum kv_type kv, const struct cached_block *keys, int position, size_t span, int at) {
    const uint8_t *key = keys->vectors + position * keys->row_bytes;
    size_t first = span * SPAN + at;
    if (kv == KV_F16)
        return pair_up(load_f16(key + 2 * first) * keys->inverses[position],
                       load_f16(key + 2 * (first + LANES)) * keys->inverses[position]);
    return pair_bytes(repeat_words(4, key + first), (u32x)_mm256_set1_epi16(keys->factors[span][position]));
}

// The pairs of this value's and the next one's LANES elements from `at` in a span.
INLINE u32x value_pairs(enum kv_type kv, const struct cached_block *values, int position, size_t span,
                        int at) {
    const uint8_t *value = values->vectors + position * values->row_bytes, *next = value + values->row_bytes;
    size_t first = span * SPAN + at;
    if (kv == KV_F16)
        return pair_up(load_f16(value + 2 * first) * values->inverses[position],
                       load_f16(next + 2 * first) * values->inverses[position + 1]);
    return pair_bytes(__builtin_shufflevector(repeat_words(2, value + first), repeat_words(2, next + first),
                                              0, 1, 10, 11, 4, 5, 14, 15),
                      splat_word(values->factors[span] + position));
}

INLINE void pair_keys(enum kv_type kv, const struct cached_block *keys, int first_span, struct key_part *to) {
    int spans = MIN(PART_SPANS, keys->size / SPAN - first_span);
    u32x surpluses[ATTENTION_BLOCK];
    for (int position = 0; position < keys->count; position++) {
        u32x surplus = {0};
        for (int span = 0; span < spans; span++) {
            u32x low = key_pairs(kv, keys, position, first_span + span, 0),
                 high = key_pairs(kv, keys, position, first_span + span, 2 * LANES);
            store_words(to->spans[span][position], low);
            store_words(to->spans[span][position] + LANES, high);
            surplus = add_surplus(surplus, low, high);
        }
        surpluses[position] = surplus;
    }
    for (int first = 0; first < keys->count; first += LANES)
        store_words(to->surpluses + first, sum_each(surpluses + first));
}

INLINE void pair_values(enum kv_type kv, const struct cached_block *values, int size,
                        struct value_strip *strips) {
    for (int span = 0; span < size / SPAN; span++, strips += SPAN / LANES) {
        u32x surpluses[SPAN / LANES] = {0};
        for (int step = 0; step < values->count / STEP_POSITIONS; step++) {
            u32x pairs[2][SPAN / LANES];
            UNROLL
            for (int strip = 0; strip < SPAN / LANES; strip++) {
                pairs[0][strip] = value_pairs(kv, values, step * STEP_POSITIONS, span, strip * LANES);
                pairs[1][strip] = value_pairs(kv, values, step * STEP_POSITIONS + 2, span, strip * LANES);
            }
            UNROLL
            for (int strip = 0; strip < SPAN / LANES; strip++) {
                surpluses[strip] = add_surplus(surpluses[strip], pairs[0][strip], pairs[1][strip]);
                store_words(strips[strip].pairs[step][0], pairs[0][strip]);
                store_words(strips[strip].pairs[step][1], pairs[1][strip]);
                store_words(strips[strip].surpluses[step], surpluses[strip]);
            }
        }
    }
}

// Under MLA a value is part of its key, and shares its scale. The factors lie at the end of the keys'
// scratch.
INLINE void convert_block(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                          int count) {
    struct paired_keys *keys = (struct paired_keys *)attention->keys;
    struct paired_values *values = (struct paired_values *)attention->values;
    struct cached_block block = {rows, attention->row_bytes, kv_padded(attention->key_size),
                                 .count = (int)round_up(count, LANES)};
    block.factors =
        (int16_t(*)[ATTENTION_BLOCK])(attention->keys + ATTENTION_BLOCK * block.size) - block.size / SPAN;
    find_scales(kv, &block, keys->scales);
    for (int first = 0; first < block.size; first += PART)
        pair_keys(kv, &block, first / SPAN, &keys->parts[first / PART]);
    if (attention->value_offset) {
        block.vectors += attention->value_offset;
        block.size = kv_padded(attention->value_stored);
        find_scales(kv, &block, values->scales);
    } else {
        memcpy(values->scales, keys->scales, sizeof keys->scales);
    }
    pair_values(kv, &block, kv_padded(attention->value_size), values->strips);
}
