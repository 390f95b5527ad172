// The AVX-512 table, with floats in fp32.
#define ISA "avx512"
#include "kernels/x86/avx512/vector.h"

#include "kernels/vector/attention_tiles.h"

#include "kernels/vector/attention.h"
#include "kernels/vector/codebook_matmul.h"
#include "kernels/vector/float_matmul.h"
#include "kernels/vector/peaks.h"
#include "kernels/vector/quantised_matmul.h"
#include "kernels/vector/rows.h"
#include "kernels/x86/x86.h"

void install_avx512(struct kernels *kernels) {
    install_rows(kernels);
    install_quantised_matmuls(kernels);
    install_codebook_matmuls(kernels);
    install_float_matmuls(kernels);
    install_attention(kernels);
}

DEFINE_PEAK(peak_int8_avx512, 4, dot_step(4, (i32x)sum, left, right))
DEFINE_PEAK(peak_int16_avx512, 2, dot_int16((i32x)sum, left, right))
DEFINE_FP32_PEAK(peak_fp32_avx512)
DEFINE_READ_PEAK(peak_read_avx512)
