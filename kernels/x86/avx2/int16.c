#include "kernels/x86/avx2/vector.h"

#include "kernels/x86/avx2/int16_attention.h"

void install_avx2_int16(struct kernels *kernels) { install_int16_attention(kernels); }
