// The float dot product of an ISA that has no fast bf16 one: a word holds one fp32.
// kernels/x86/avx512bf16/bf16_words.h says what each operation does.
#pragma once

enum { WORD_VALUES = 1 };
static const enum arithmetic WORD_ARITHMETIC = ARITHMETIC_FP32;

INLINE u32x words_in_order(const f32x *values) { return (u32x)values[0]; }
INLINE u32x words_across(const f32x *values) { return (u32x)values[0]; }
INLINE f32x dot_words(f32x sum, u32x left, u32x right) { return sum + (f32x)left * (f32x)right; }
