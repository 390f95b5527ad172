// The 128-bit vectors that every x86-64 and aarch64 CPU has, since a compiler may use them for scalar code.
#define VECTOR_BYTES 16
#include "kernels/vector/peaks.h"

typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));

// With no dot-product instruction, bytes are multiplied in 16-bit lanes.
INLINED words multiply_add_int8(words sum, words left, words right) {
    return (words)((halves)sum + (halves)left * (halves)right);
}

uint64_t peak_read_scalar(const uint8_t *memory, size_t bytes, struct read_pattern pattern) {
    return read_all(memory, bytes, pattern);
}

double peak_int8_scalar(int rounds) { return multiply_all(rounds, multiply_add_int8, 2); }
double peak_fp32_scalar(int rounds) { return multiply_all(rounds, multiply_add_fp32, 4); }
