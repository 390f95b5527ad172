// The i-quants' matmuls of the AVX-512 table, with their codebooks looked up in registers.
#define ISA "avx512vbmi"
#include "kernels/x86/avx512vbmi/vector.h"

#include "kernels/vector/codebook_matmul.h"
#include "kernels/x86/x86.h"

void install_avx512vbmi(struct kernels *kernels) { install_codebook_matmuls(kernels); }
