// The float dot product of Arm's BF16: a word holds two bf16. kernels/x86/avx512bf16/bf16_words.h says what
// each operation does.
#pragma once

#include "kernels/arm/i8mm/vector.h"

enum { WORD_VALUES = 2 };
static const enum arithmetic WORD_ARITHMETIC = ARITHMETIC_BF16;

// Added to a float, these round its upper half to nearest, with ties away from zero in every other lane so
// that they leave no bias. Any pipe adds, while BFCVTN shares two with the FCVTL that comes before it.
static const u32x BF16_HALVES = {0x8000, 0x7fff, 0x8000, 0x7fff};

INLINE u32x words_in_order(const f32x *values) {
    return (u32x)vaddhn_high_u32(vaddhn_u32((u32x)values[0], BF16_HALVES), (u32x)values[1], BF16_HALVES);
}

INLINE u32x words_across(const f32x *values) {
    return (u32x)vtrn2q_u16((uint16x8_t)((u32x)values[0] + BF16_HALVES),
                            (uint16x8_t)((u32x)values[1] + BF16_HALVES));
}

INLINE f32x dot_words(f32x sum, u32x left, u32x right) {
    __asm__("bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(left), "w"(right));
    return sum;
}
