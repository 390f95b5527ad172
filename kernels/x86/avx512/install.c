#include "kernels/x86/avx512/vector.h"

#include "kernels/vector/all.h"

void install_avx512(struct kernels *kernels) { install_all(kernels); }
