#include "kernels/arm/i8mm/vector.h"

#include "kernels/arm/expanded_products.h"

void install_i8mm(struct kernels *kernels) { install_expanded_products(kernels); }
