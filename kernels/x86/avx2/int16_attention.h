// Attention whose wide kernel computes in int16, for a file that has defined dot_int16.
#pragma once

#include "kernels/vector/fp32_words.h"

// Converting a q8_0 cache pays from five queries on, and converting f16 from nine.
#define NARROW_ROWS(kv) ((kv) == KV_Q8_0 ? MAX_GANG : MAX_NARROW_ROWS)
#define BAND_TILES "kernels/x86/avx2/int16_tiles.h"
#include "kernels/vector/arranged_attention.h"

static struct attention_arithmetic int16_arithmetic(enum kv_type kv, int rows) {
    return rows <= NARROW_ROWS(kv) ? attention_arithmetic(kv, rows)
                                   : (struct attention_arithmetic){ARITHMETIC_INT16, ARITHMETIC_INT16};
}

static void install_int16_attention(struct kernels *kernels) {
    install_arranged_attention(kernels);
    kernels->attention_arithmetic = int16_arithmetic;
}
