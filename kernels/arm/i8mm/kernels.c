// GEMM of quantised weights by SMMLA.
#define ISA "i8mm"
#include "kernels/arm/i8mm/vector.h"

#include "kernels/arm/quantised_matmul.h"
#include "kernels/vector/peaks.h"

void install_i8mm(struct kernels *kernels) { install_quantised_matmuls(kernels); }

// A product of 2x2 blocks uses each element twice.
DEFINE_PEAK(peak_int8_i8mm, 8, multiply_blocks(ARITHMETIC_INT8, sum, left, right))
DEFINE_PEAK(peak_bf16_i8mm, 4, multiply_blocks(ARITHMETIC_BF16, sum, left, right))
