// Neoverse V1 multiplies as fast in NEON as in 256-bit SVE, but SVE needs half the instructions and loads a
// third more bytes a cycle. Only the quantised tiles are short of either, so the rest stays that of i8mm.
#include "kernels/arm/sve/vector.h"

#include "kernels/arm/expanded_products.h"

void install_sve(struct kernels *kernels) { install_expanded_products(kernels); }
