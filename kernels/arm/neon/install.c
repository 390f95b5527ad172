#include "kernels/arm/neon/by_element.h"
#include "kernels/vector/fp32_words.h"

#define BAND_TILES "kernels/arm/neon/band_tiles.h"
#include "kernels/arm/expanded_products.h"
#include "kernels/arm/neon/int8_operand.h"
#include "kernels/vector/arranged_attention.h"
#include "kernels/vector/float_products.h"
#include "kernels/vector/rows.h"

void install_neon(struct kernels *kernels) {
    install_rows(kernels);
    install_float_products(kernels);
    install_expanded_products(kernels);
    install_arranged_attention(kernels);
    for (int type = 0; type < TYPE_COUNT; type++)
        if (is_quantised(type_traits[type])) kernels->quantise[type] = prepare_int8;
}
