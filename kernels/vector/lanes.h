// The vector types of the kernels in this folder, which are written once for every ISA.
// An ISA's vector.h defines LANES, includes this file, and adds the operations that C cannot spell.
#pragma once

#include "kernels/formats/layout.h"
#include "kernels/select/isas.h"

enum { VECTOR_BYTES = LANES * WORD_BYTES, TILE_VECTORS = 2 };

// Every kernel's tile of registers is some items by a band of TILE_VECTORS vectors.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared
#define FOR_BAND(vector) UNROLL for (int vector = 0; vector < TILE_VECTORS; vector++)
#define FOR_TILE(item, items, vector) UNROLL for (int item = 0; item < (items); item++) FOR_BAND(vector)
#define FOR_TOKENS(token, tokens) UNROLL for (int token = 0; token < (tokens); token++)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

typedef float f32x __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32x __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t u32x __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64x __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t any_words __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef uint32_t any_word __attribute__((aligned(1), may_alias));

INLINE f32x load_floats(const void *memory) { return (f32x)(*(const any_words *)memory); }
INLINE u32x load_words(const void *memory) { return *(const any_words *)memory; }
INLINE void store_floats(void *memory, f32x values) { *(any_words *)memory = (u32x)values; }
INLINE void store_words(void *memory, u32x words) { *(any_words *)memory = words; }

INLINE f32x splat(float value) { return value - (f32x){0}; }
INLINE u32x splat_word(const void *memory) { return *(const any_word *)memory + (u32x){0}; }
INLINE f32x to_floats(i32x integers) { return __builtin_convertvector(integers, f32x); }
INLINE f32x choose(i32x mask, f32x yes, f32x no) { return (f32x)((mask & (i32x)yes) | (~mask & (i32x)no)); }

INLINE i32x lane_numbers(void) {
    i32x numbers;
    UNROLL
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

// The first `count` floats, or all lanes if there are more; the rest are zero.
INLINE f32x load_some(const float *values, int count) {
    if (count >= LANES) return load_floats(values);
    float padded[LANES] = {0};
    for (int lane = 0; lane < count; lane++) padded[lane] = values[lane];
    return load_floats(padded);
}

INLINE void store_some(float *out, f32x values, int count) {
    if (count >= LANES)
        store_floats(out, values);
    else
        for (int lane = 0; lane < count; lane++) out[lane] = values[lane];
}
