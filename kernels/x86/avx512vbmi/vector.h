// AVX-512's operations with the byte permutations of VBMI.
#pragma once

#define PERMUTES_BYTES true
#include "kernels/x86/avx512/vector.h"

// VPERMB ignores an index's top two bits, and the repeated table makes the next two count for nothing.
INLINE u32x look_up_nibbles(const uint8_t *table, u32x bytes) {
    return (u32x)_mm512_permutexvar_epi8((__m512i)bytes, (__m512i)repeat_words(4, table));
}

INLINE u32x look_up_128_bytes(const uint8_t *table, u32x indices) {
    const __m512i *parts = (const __m512i *)table;
    return (u32x)_mm512_permutex2var_epi8(parts[0], (__m512i)indices, parts[1]);
}

// A masked VPERMI2B leaves the other bytes' indices in place for the next.
INLINE u32x look_up_256_bytes(const uint8_t *table, u32x indices) {
    const __m512i *parts = (const __m512i *)table;
    __mmask64 is_high = _mm512_movepi8_mask((__m512i)indices);
    __m512i bytes = _mm512_mask2_permutex2var_epi8(parts[2], (__m512i)indices, is_high, parts[3]);
    return (u32x)_mm512_mask2_permutex2var_epi8(parts[0], bytes, _knot_mask64(is_high), parts[1]);
}

INLINE u32x choose_bytes(u32x bytes, u32x bits, u32x set, u32x clear) {
    return (u32x)_mm512_mask_blend_epi8(_mm512_test_epi8_mask((__m512i)bytes, (__m512i)bits), (__m512i)clear,
                                        (__m512i)set);
}

// gcc 12 takes two instructions for this in C.
INLINE u32x select_bits(uint32_t mask, u32x set, u32x clear) {
    return (u32x)_mm512_ternarylogic_epi32((__m512i)set, (__m512i)clear, _mm512_set1_epi32((int)mask), 0xe4);
}
