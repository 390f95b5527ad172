#include "kernels/x86/instructions.h"

#define VECTOR_BYTES 32
#include "kernels/vector/peaks.h"

INLINED words multiply_add_int8(words sum, words left, words right) {
    ACCUMULATE_VEX(vpdpbusd, sum, left, right);
    return sum;
}

INLINED words multiply_add_int16(words sum, words left, words right) {
    ACCUMULATE_VEX(vpdpwssd, sum, left, right);
    return sum;
}

double peak_int8_avxvnni(int rounds) { return multiply_all(rounds, multiply_add_int8, 1); }
double peak_int16_avxvnni(int rounds) { return multiply_all(rounds, multiply_add_int16, 2); }
