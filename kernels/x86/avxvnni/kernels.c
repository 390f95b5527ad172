// The kernels of the AVX2 table that multiply integers, with AVX-VNNI.
#define ISA "avxvnni"
#include "kernels/x86/avxvnni/vector.h"

#include "kernels/vector/attention_tiles.h"

#include "kernels/vector/attention.h"
#include "kernels/vector/codebook_matmul.h"
#include "kernels/vector/peaks.h"
#include "kernels/vector/quantised_matmul.h"
#include "kernels/x86/x86.h"

void install_avxvnni(struct kernels *kernels) {
    install_quantised_matmuls(kernels);
    install_codebook_matmuls(kernels);
    install_attention(kernels);
}

DEFINE_PEAK(peak_int8_avxvnni, 4, dot_step(4, (i32x)sum, left, right))
DEFINE_PEAK(peak_int16_avxvnni, 2, dot_int16((i32x)sum, left, right))
