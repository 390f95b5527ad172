#include "kernels/x86/avx2/vector.h"

#include "kernels/vector/all.h"

#include "kernels/x86/avx2/pair_biases.h"
#include "kernels/x86/avx2/streams.h"

void install_avx2(struct kernels *kernels) {
    install_all(kernels);
    install_streams(kernels);
    install_pair_biases(kernels);
}
