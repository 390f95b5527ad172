// The kernels of the AVX-512 table that can run in bf16.
#define ISA "avx512bf16"
#include "kernels/x86/avx512bf16/vector.h"

#include "kernels/vector/attention_tiles.h"

#include "kernels/vector/attention.h"
#include "kernels/vector/float_matmul.h"
#include "kernels/vector/peaks.h"
#include "kernels/x86/x86.h"

KERNEL(matmul_bf16_panels, const struct matmul *job) { walk_panels(job, matmul_bf16); }

void install_avx512bf16(struct kernels *kernels) {
    kernels->quantise[TYPE_BF16] = copy_activations;
    kernels->matmul[TYPE_BF16] = matmul_bf16_panels;
    install_attention(kernels);
}

DEFINE_PEAK(peak_bf16_avx512, 2, dot_words((f32x)sum, left, right))
