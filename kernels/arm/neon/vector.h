// The operations of kernels/vector/isa.h in NEON with the dot product.
#pragma once

#include <arm_neon.h>

enum {
    LANES = 4,
    TILE_TOKENS = 6, // 12 integer and 12 float sums, of 32 registers
};

#define SHIFTS_BYTES true

#include "kernels/vector/isa.h"

INLINE f32x smaller(f32x left, f32x right) { return vminq_f32(left, right); }
INLINE f32x larger(f32x left, f32x right) { return vmaxq_f32(left, right); }
INLINE bool any_greater(f32x left, f32x right) { return vmaxvq_u32(vcgtq_f32(left, right)); }
INLINE float sum_lanes(f32x values) { return vaddvq_f32(values); }
INLINE uint32_t largest_word(u32x words) { return vmaxvq_u32(words); }
INLINE u32x larger_words(u32x left, u32x right) { return vmaxq_u32(left, right); }
INLINE i32x round_to_integers(f32x values) { return vcvtnq_s32_f32(values); }
INLINE f32x round_to_nearest(f32x values) { return vrndnq_f32(values); }

INLINE f32x times_power_of_two(f32x values, f32x powers) {
    return values * (f32x)((u32x)(round_to_integers(powers) + 127) << 23);
}

INLINE f32x alternate_lanes(int parity, f32x left, f32x right) {
    return parity ? vuzp2q_f32(left, right) : vuzp1q_f32(left, right);
}

INLINE u32x repeat_words(int count, const void *memory) {
    if (count == 1) return splat_word(memory);
    if (count == 4) return load_words(memory);
    return (u32x)vcombine_u8(vld1_u8(memory), vld1_u8(memory));
}

INLINE f32x load_f16(const void *memory) { return vcvt_f32_f16((float16x4_t)vld1_u8(memory)); }
INLINE f32x splat_f16(const void *memory) { return vcvt_f32_f16((float16x4_t)vdup_n_u16(read_u16(memory))); }
INLINE float load_one_f16(const void *memory) { return splat_f16(memory)[0]; }

INLINE i32x load_int8(const void *memory) {
    uint32x2_t bytes = {*(const any_word *)memory, 0};
    return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)bytes)));
}

INLINE void store_f16(void *memory, f32x values) { vst1_u8(memory, (uint8x8_t)vcvt_f16_f32(values)); }

INLINE void store_int8(void *memory, i32x values) {
    int16x4_t shorts = vqmovn_s32(values);
    *(any_word *)memory = vget_lane_u32((uint32x2_t)vqmovn_s16(vcombine_s16(shorts, shorts)), 0);
}

INLINE u32x look_up_bytes(const uint8_t *table, u32x indices) {
    return (u32x)vqtbl1q_u8((uint8x16_t)load_words(table), (uint8x16_t)indices);
}

// sum + left * right in floats, rounded once. A tile's sums are all words and its instructions assembly,
// because gcc 12 copies a register at every change of type.
INLINE u32x multiply_add(u32x sum, u32x left, u32x right) {
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(left), "w"(right));
    return sum;
}

// SDOT takes signed bytes on both sides, so whole-byte quants lose their zero and need no bias.
INLINE i32x dot_begin(i32x bias) {
    (void)bias;
    return (i32x){0};
}

INLINE i32x dot_step(int bits, i32x sum, u32x quants, u32x values) {
    return vdotq_s32(sum, (int8x16_t)(bits == 8 ? quants ^ BYTE_ZERO * 0x01010101U : quants),
                     (int8x16_t)values);
}

INLINE i32x dot_end(int bits, i32x sum, i32x bias) { return bits == 8 ? sum : sum + bias; }
