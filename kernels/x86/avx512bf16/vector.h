// AVX-512's operations with the bf16 dot product.
#pragma once

#define WORD_VALUES 2
#include "kernels/x86/avx512/vector.h"

INLINE u32x words_in_order(const f32x *values) { return (u32x)_mm512_cvtne2ps_pbh(values[1], values[0]); }

INLINE u32x words_across(const f32x *values) {
    i32x sources = lane_numbers() | (lane_numbers() + LANES) << 16;
    return (u32x)_mm512_permutexvar_epi16((__m512i)sources, (__m512i)words_in_order(values));
}

INLINE f32x dot_words(f32x sum, u32x left, u32x right) {
    ACCUMULATE(vdpbf16ps, sum, left, right);
    return sum;
}
