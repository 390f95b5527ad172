// The float dot product of AVX512-BF16: a word holds two bf16.
#pragma once

#include "kernels/x86/avx512/vector.h"

enum { WORD_VALUES = 2 };
static const enum arithmetic WORD_ARITHMETIC = ARITHMETIC_BF16;

// Packs WORD_VALUES vectors, keeping the order of the values.
INLINE u32x words_in_order(const f32x *values) { return (u32x)_mm512_cvtne2ps_pbh(values[1], values[0]); }

// Packs WORD_VALUES vectors so that word i holds lane i of each.
INLINE u32x words_across(const f32x *values) {
    i32x sources = lane_numbers() | (lane_numbers() + LANES) << 16;
    return (u32x)_mm512_permutexvar_epi16((__m512i)sources, (__m512i)words_in_order(values));
}

// Adds to each lane the dot product of its two words.
INLINE f32x dot_words(f32x sum, u32x left, u32x right) {
    ACCUMULATE(vdpbf16ps, sum, left, right);
    return sum;
}
