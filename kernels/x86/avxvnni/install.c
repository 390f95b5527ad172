// The kernels that multiply integers.
#include "kernels/x86/avxvnni/vector.h"

#include "kernels/vector/fp32_words.h"

#include "kernels/vector/attention.h"
#include "kernels/vector/quantised_products.h"

void install_avxvnni(struct kernels *kernels) {
    install_quantised_products(kernels);
    install_attention(kernels);
}
