// The operations behind kernels/arm/expanded_products.h, in 256-bit SVE. kernels/x86/avx512/vector.h and
// kernels/arm/i8mm/vector.h say what each does.
#pragma once

#include "kernels/arm/sve/types.h"

enum { LANES = 8, TILE_TOKENS = 6 };

#include "kernels/vector/lanes.h"

INLINE u32x multiply_add(u32x sum, u32x left, u32x right) {
    svuint32_t result = sum, first = left, second = right;
    __asm__("fmla %0.s, %3/m, %1.s, %2.s" : "+w"(result) : "w"(first), "w"(second), "Upl"(svptrue_b8()));
    return result;
}

INLINE u32x repeat_words(int count, const void *memory) {
    (void)count; // always 4
    return svld1rq_u32(svptrue_b8(), memory);
}

INLINE f32x load_f16(const void *memory) {
    return svcvt_f32_x(svptrue_b8(), svreinterpret_f16(svld1uh_u32(svptrue_b8(), memory)));
}

INLINE i32x load_int8(const void *memory) { return svld1sb_s32(svptrue_b8(), memory); }

INLINE u32x look_up_bytes(const uint8_t *table, u32x indices) {
    return svreinterpret_u32(svtbl(svld1rq_u8(svptrue_b8(), table), svreinterpret_u8((sve_u32)indices)));
}

INLINE u32x zip_words(int half, u32x left, u32x right) {
    return half ? svzip2((sve_u32)left, (sve_u32)right) : svzip1((sve_u32)left, (sve_u32)right);
}

INLINE u32x zip_doubles(int half, u32x left, u32x right) {
    svuint64_t first = svreinterpret_u64((sve_u32)left), second = svreinterpret_u64((sve_u32)right);
    return svreinterpret_u32(half ? svzip2(first, second) : svzip1(first, second));
}

INLINE u32x alternate_doubles(int parity, u32x left, u32x right) {
    svuint64_t first = svreinterpret_u64((sve_u32)left), second = svreinterpret_u64((sve_u32)right);
    return svreinterpret_u32(parity ? svuzp2(first, second) : svuzp1(first, second));
}

INLINE u32x multiply_blocks(enum arithmetic arithmetic, u32x sums, u32x items, u32x lanes) {
    (void)arithmetic; // always int8
    svuint32_t result = sums, first = items, second = lanes;
    __asm__("smmla %0.s, %1.b, %2.b" : "+w"(result) : "w"(first), "w"(second));
    return result;
}

#include "kernels/arm/by_block.h"
