#include "kernels/arm/arm.h"

#define VECTOR_BYTES 16
#include "kernels/vector/peaks.h"

INLINED words multiply_add_int8(words sum, words left, words right) {
    __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(left), "w"(right));
    return sum;
}

INLINED words multiply_add_bf16(words sum, words left, words right) {
    __asm__("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(left), "w"(right));
    return sum;
}

// A product of 2x2 blocks uses each element twice.
double peak_int8_i8mm(int rounds) { return 2 * multiply_all(rounds, multiply_add_int8, 1); }
double peak_bf16_i8mm(int rounds) { return 2 * multiply_all(rounds, multiply_add_bf16, 2); }
