#include "kernels/x86/instructions.h"

#define VECTOR_BYTES 64
#include "kernels/vector/peaks.h"

INLINED words multiply_add_bf16(words sum, words left, words right) {
    ACCUMULATE(vdpbf16ps, sum, left, right);
    return sum;
}

double peak_bf16_avx512(int rounds) { return multiply_all(rounds, multiply_add_bf16, 2); }
