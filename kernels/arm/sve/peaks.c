#include "kernels/arm/arm.h"
#include "kernels/arm/sve/types.h"

#define VECTOR_BYTES 32
#include "kernels/vector/peaks.h"

INLINED words multiply_add_int8(words sum, words left, words right) {
    return svreinterpret_u64(svmmla(svreinterpret_s32((sve_u64)sum), svreinterpret_s8((sve_u64)left),
                                    svreinterpret_s8((sve_u64)right)));
}

INLINED words multiply_add_bf16(words sum, words left, words right) {
    return svreinterpret_u64(svbfmmla(svreinterpret_f32((sve_u64)sum), svreinterpret_bf16((sve_u64)left),
                                      svreinterpret_bf16((sve_u64)right)));
}

uint64_t peak_read_sve(const uint8_t *memory, size_t bytes, struct read_pattern pattern) {
    return read_all(memory, bytes, pattern);
}

// A product of 2x2 blocks uses each element twice.
double peak_int8_sve(int rounds) { return 2 * multiply_all(rounds, multiply_add_int8, 1); }
double peak_bf16_sve(int rounds) { return 2 * multiply_all(rounds, multiply_add_bf16, 2); }
double peak_fp32_sve(int rounds) { return multiply_all(rounds, multiply_add_fp32, 4); }
