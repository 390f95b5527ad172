#define ISA "avx2_int16"
#include "kernels/x86/avx2/vector.h"

#include "kernels/x86/avx2/int16_attention.h"
#include "kernels/x86/x86.h"

void install_avx2_int16(struct kernels *kernels) { install_int16_attention(kernels); }
