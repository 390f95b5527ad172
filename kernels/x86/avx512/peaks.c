#include "kernels/x86/instructions.h"

#define VECTOR_BYTES 64
#include "kernels/vector/peaks.h"

INLINED words multiply_add_int8(words sum, words left, words right) {
    ACCUMULATE(vpdpbusd, sum, left, right);
    return sum;
}

INLINED words multiply_add_int16(words sum, words left, words right) {
    ACCUMULATE(vpdpwssd, sum, left, right);
    return sum;
}

uint64_t peak_read_avx512(const uint8_t *memory, size_t bytes, struct read_pattern pattern) {
    return read_all(memory, bytes, pattern);
}

double peak_int8_avx512(int rounds) { return multiply_all(rounds, multiply_add_int8, 1); }
double peak_int16_avx512(int rounds) { return multiply_all(rounds, multiply_add_int16, 2); }
double peak_fp32_avx512(int rounds) { return multiply_all(rounds, multiply_add_fp32, 4); }
