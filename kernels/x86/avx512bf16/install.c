#include "kernels/x86/avx512bf16/bf16_words.h"

#include "kernels/vector/attention.h"
#include "kernels/vector/float_products.h"

void install_avx512bf16(struct kernels *kernels) {
    install_float_products(kernels);
    install_attention(kernels);
}
