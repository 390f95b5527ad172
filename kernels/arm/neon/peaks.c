#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "kernels/vector/peaks.h"

INLINED words multiply_add_int8(words sum, words left, words right) {
    return (words)vdotq_s32((int32x4_t)sum, (int8x16_t)left, (int8x16_t)right);
}

double peak_int8_neon(int rounds) { return multiply_all(rounds, multiply_add_int8, 1); }
