// The operations of kernels/vector/isa.h in AVX2 with FMA, except for the integer dot products.
#pragma once

#include <immintrin.h>

enum {
    LANES = 8,
    TILE_TOKENS = 5, // 10 integer sums, of 16 registers; the float sums stay in memory
};

#define HALVE_RUNS halve_runs

#include "kernels/vector/isa.h"

// Keeps gcc from loading the words again for each use.
INLINE u32x in_register(u32x words) {
    __asm__("" : "+x"(words));
    return words;
}

// Keeps gcc from adding a run of products in a tree, which spills.
INLINE i32x in_order(i32x sum) {
    __asm__ volatile("" : "+x"(sum));
    return sum;
}

INLINE f32x smaller(f32x left, f32x right) { return _mm256_min_ps(left, right); }
INLINE f32x larger(f32x left, f32x right) { return _mm256_max_ps(left, right); }
INLINE bool any_greater(f32x left, f32x right) { return _mm256_movemask_ps((f32x)(left > right)); }
INLINE u32x larger_words(u32x left, u32x right) {
    return (u32x)_mm256_max_epu32((__m256i)left, (__m256i)right);
}
INLINE i32x round_to_integers(f32x values) { return (i32x)_mm256_cvtps_epi32(values); }
INLINE f32x round_to_nearest(f32x values) { return _mm256_round_ps(values, _MM_FROUND_NO_EXC); }

INLINE f32x times_power_of_two(f32x values, f32x powers) {
    return values * (f32x)((u32x)(round_to_integers(powers) + 127) << 23);
}

// Within each 128 bits, which is three times cheaper than across them.
INLINE f32x alternate_in_halves(int parity, f32x left, f32x right) {
    return parity ? _mm256_shuffle_ps(left, right, 0xdd) : _mm256_shuffle_ps(left, right, 0x88);
}

INLINE f32x swap_middle_pairs(f32x values) { return (f32x)_mm256_permute4x64_pd((__m256d)values, 0xd8); }

INLINE f32x alternate_lanes(int parity, f32x left, f32x right) {
    return swap_middle_pairs(alternate_in_halves(parity, left, right));
}

// Whole vectors are summed in their halves, and cross only in the last round.

INLINE f32x halve_runs(int halving, int run, f32x left, f32x right) {
    if (1 << halving == LANES)
        return _mm256_blend_ps(left, right, 0xf0) + _mm256_permute2f128_ps(left, right, 0x21);
    f32x sums = alternate_in_halves(0, left, right) + alternate_in_halves(1, left, right);
    return run == LANES ? sums : swap_middle_pairs(sums);
}

INLINE float sum_lanes(f32x values) {
    values += __builtin_shufflevector(values, values, 4, 5, 6, 7, 0, 1, 2, 3);
    values += __builtin_shufflevector(values, values, 2, 3, 0, 1, 6, 7, 4, 5);
    return values[0] + values[1];
}

INLINE uint32_t largest_word(u32x words) {
    words = larger_words(words, __builtin_shufflevector(words, words, 4, 5, 6, 7, 0, 1, 2, 3));
    words = larger_words(words, __builtin_shufflevector(words, words, 2, 3, 0, 1, 6, 7, 4, 5));
    return MAX(words[0], words[1]);
}

INLINE u32x repeat_words(int count, const void *memory) {
    return (u32x)(count == 2 ? _mm256_broadcastq_epi64(_mm_loadu_si64(memory))
                             : _mm256_broadcastsi128_si256(_mm_loadu_si128(memory)));
}

INLINE float load_one_f16(const void *memory) { return _cvtsh_ss(read_u16(memory)); }
INLINE f32x load_f16(const void *memory) { return _mm256_cvtph_ps(_mm_loadu_si128(memory)); }
INLINE f32x splat_f16(const void *memory) { return _mm256_cvtph_ps(_mm_set1_epi16((short)read_u16(memory))); }
INLINE i32x load_int8(const void *memory) { return (i32x)_mm256_cvtepi8_epi32(_mm_loadu_si64(memory)); }

INLINE __m128i narrow_to_int16(i32x values) {
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)values),
                           _mm256_extracti128_si256((__m256i)values, 1));
}

INLINE void store_int16(void *memory, i32x values) { _mm_storeu_si128(memory, narrow_to_int16(values)); }

INLINE void store_int8(void *memory, i32x values) {
    _mm_storeu_si64(memory, _mm_packs_epi16(narrow_to_int16(values), narrow_to_int16(values)));
}

INLINE void store_f16(void *memory, f32x values) {
    _mm_storeu_si128(memory, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE u32x look_up_bytes(const uint8_t *table, u32x indices) {
    return (u32x)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)),
                                     (__m256i)indices);
}
