// GEMM of quantised weights in 256-bit SVE. Neoverse V1 multiplies as fast in NEON, but SVE needs half the
// instructions and loads a third more bytes a cycle. Only this kernel is short of either, so the rest of the
// table stays that of i8mm. The operations are those of kernels/vector/isa.h and kernels/arm/i8mm/vector.h.
#include <arm_sve.h>

// SVE's words at the one length that this folder is compiled for, so that C's vectors can be cast to them.
typedef svuint32_t sve_u32 __attribute__((arm_sve_vector_bits(256)));

enum { LANES = 8, TILE_TOKENS = 6 };
#define ISA "sve"
#define SHIFTS_BYTES true

#include "kernels/vector/isa.h"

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

    svuint32_t result = sums, first = items, second = lanes;
    if (arithmetic == ARITHMETIC_INT8)
        __asm__("smmla %0.s, %1.b, %2.b" : "+w"(result) : "w"(first), "w"(second));
    else
        __asm__("bfmmla %0.s, %1.h, %2.h" : "+w"(result) : "w"(first), "w"(second));
    return result;
}

#include "kernels/arm/by_block.h"

#include "kernels/arm/quantised_matmul.h"
#include "kernels/vector/peaks.h"

void install_sve(struct kernels *kernels) { install_quantised_matmuls(kernels); }

// A product of 2x2 blocks uses each element twice.
DEFINE_PEAK(peak_int8_sve, 8, multiply_blocks(ARITHMETIC_INT8, sum, left, right))
DEFINE_PEAK(peak_bf16_sve, 4, multiply_blocks(ARITHMETIC_BF16, sum, left, right))
DEFINE_FP32_PEAK(peak_fp32_sve)
DEFINE_READ_PEAK(peak_read_sve)
