// Pairs of int16 in a word, whose dot products can run at twice the rate of fp32.
//
// A cached vector is scaled so that its largest element is LARGEST_CACHED. A query, or a block's weights,
// stay within LARGEST_FACTOR, and the magnitudes that one sum takes within FACTORS_SUM. So an element of each
// side adds up in int16, and no sum overflows. A typical element keeps 11 bits or more, where bf16 keeps 8.
#pragma once

#include "kernels/vector/math.h"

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
// takes one for two products, and is 17% faster on Zen 3. Each side's surplus, ab or xy, is known beforehand.
INLINE i32x dot_two_pairs(i32x sum, u32x a, u32x b, u32x x, u32x y) {
    return SUMS_IN_PAIRS ? dot_int16(sum, add_pairs(a, y), add_pairs(b, x))
                         : dot_int16(dot_int16(sum, a, x), b, y);
}

INLINE u32x add_surplus(u32x surplus, u32x first, u32x second) {
    return SUMS_IN_PAIRS ? (u32x)dot_int16((i32x)surplus, first, second) : surplus;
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
