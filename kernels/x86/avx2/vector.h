// AVX2's operations with its own integer dot products.
#pragma once

#define SUMS_IN_INT16 true
#define IN_REGISTER in_register
#define IN_ORDER in_order
#define BYTE_IN_HALVES byte_in_halves

#include "kernels/x86/avx2/operations.h"

INLINE u32x byte_in_halves(u32x words, int byte) {
    u32x sources = ((u32x)lane_numbers() % 4 * WORD_BYTES + byte) * 0x10001 | 0x80008000;
    return (u32x)_mm256_shuffle_epi8((__m256i)words, (__m256i)sources);
}

INLINE i32x dot_int16(i32x sum, u32x left, u32x right) {
    return (i32x)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)left, (__m256i)right));
}

// VPMADDUBSW multiplies bytes into int16 sums of two. With quants of up to 4 bits a whole group stays in
// int16 and is widened once. The sums may wrap on the way, but each half starts from its own bias
// (quantise_with_int16_biases) and so ends within 32,512. Larger quants are widened at each step. Products of
// 8-bit quants would saturate, so those lose their zero and pass their sign to the activations.
INLINE i32x widen_pairs(__m256i pairs) { return (i32x)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }

INLINE i32x dot_begin(i32x bias) { return bias; }

INLINE i32x dot_step(int bits, i32x sum, u32x quants, u32x values) {
    if (bits == 8) {
        __m256i centred = (__m256i)(quants ^ BYTE_ZERO * 0x01010101U);
        quants = (u32x)_mm256_abs_epi8(centred);
        values = (u32x)_mm256_sign_epi8((__m256i)values, centred);
    }
    __m256i pairs = _mm256_maddubs_epi16((__m256i)quants, (__m256i)values);
    return (i32x)(bits <= 4 ? _mm256_add_epi16((__m256i)sum, pairs)
                            : _mm256_add_epi32((__m256i)sum, (__m256i)widen_pairs(pairs)));
}

INLINE i32x dot_end(int bits, i32x sum, i32x bias) {
    return bits == 8 ? (i32x)((u32x)sum - (u32x)bias) : bits <= 4 ? widen_pairs((__m256i)sum) : sum;
}
