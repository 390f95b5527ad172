// AVX-512, AVX-VNNI and AMX on a CPU with AVX2 alone, in place of kernels/x86/instructions.h. SIMDe has
// most intrinsics; the rest follow the pseudocode in Intel's manual.
#pragma once

#define EMULATED_INSTRUCTIONS
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>

#include "tests/kernels/emulator/arithmetic.h"
#include "tests/kernels/emulator/tiles.h"

#define ACCUMULATE(instruction, sum, left, right)                                                            \
    do {                                                                                                     \
        __auto_type left_words = (left);                                                                     \
        __auto_type right_words = (right);                                                                   \
        emulated_##instruction(&(sum), &left_words, &right_words, sizeof(sum) / 4);                          \
    } while (0)
#define ACCUMULATE_VEX ACCUMULATE

#define TILE_CONFIGURE emulated_ldtilecfg
#define TILE_RELEASE emulated_tilerelease
#define TILE_ZERO emulated_tilezero
#define TILE_LOAD emulated_tileloadd
#define TILE_STORE emulated_tilestored
#define TILE_DOT(instruction, sums, left, right) emulated_##instruction(sums, left, right)

typedef int8_t int8_x16 __attribute__((vector_size(16)));
typedef int16_t int16_x16 __attribute__((vector_size(32)));
typedef int32_t int32_x16 __attribute__((vector_size(64)));

union halves {
    __m512 floats;
    __m512i integers;
    __m256 half_floats[2];
    __m256i half_integers[2];
    __m128i quarters[4];
    uint32_t words[16];
    uint16_t shorts[32];
};

static inline __m512 emulated_cvtph_ps(__m256i values) {
    union halves from = {.half_integers = {values}};
    return (union halves){
        .half_floats = {_mm256_cvtph_ps(from.quarters[0]), _mm256_cvtph_ps(from.quarters[1])}}
        .floats;
}

static inline __m256i emulated_cvtps_ph(__m512 values) {
    union halves from = {values};
    return _mm256_setr_m128i(_mm256_cvtps_ph(from.half_floats[0], _MM_FROUND_TO_NEAREST_INT),
                             _mm256_cvtps_ph(from.half_floats[1], _MM_FROUND_TO_NEAREST_INT));
}

static inline __m512i emulated_cvtps_epi32(__m512 values) {
    union halves both = {values};
    for (int half = 0; half < 2; half++)
        both.half_integers[half] = _mm256_cvtps_epi32(both.half_floats[half]);
    return both.integers;
}

static inline __m512i emulated_cvtne2ps_pbh(__m512 high, __m512 low) {
    union halves result;
    for (int lane = 0; lane < 32; lane++)
        result.shorts[lane] = emulated_bf16(lane < 16 ? low[lane] : high[lane - 16]);
    return result.integers;
}

static inline float emulated_reduce_add_ps(__m512 values) {
    for (int width = 8; width > 0; width /= 2)
        for (int lane = 0; lane < width; lane++) values[lane] += values[lane + width];
    return values[0];
}

static inline uint32_t emulated_reduce_max_epu32(__m512i values) {
    union halves all = {.integers = values};
    for (int lane = 1; lane < 16; lane++) all.words[0] = MAX(all.words[0], all.words[lane]);
    return all.words[0];
}

static inline __m512i emulated_broadcast_i32x8(__m256i values) {
    return (union halves){.half_integers = {values, values}}.integers;
}

#undef _mm512_cvtps_ph // a macro of the compiler's when it does not optimise
#define _mm512_cvtps_ph(values, rounding) emulated_cvtps_ph(values)
#define _knot_mask64(mask) (~(mask))
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtne2ps_pbh emulated_cvtne2ps_pbh
#define _mm512_reduce_add_ps emulated_reduce_add_ps
#define _mm512_reduce_max_epu32 emulated_reduce_max_epu32
#define _mm512_broadcast_i32x8 emulated_broadcast_i32x8
#define _mm512_cvtepi8_epi32(values) (__m512i) __builtin_convertvector((int8_x16)(values), int32_x16)
#define _mm512_cvtepi32_epi16(values) (__m256i) __builtin_convertvector((int32_x16)(values), int16_x16)
