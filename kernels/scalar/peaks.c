// The 128-bit vectors that every x86-64 and aarch64 CPU has, since a compiler may use them for scalar code.
#include "kernels/select/isas.h"

enum { LANES = 4 };
#include "kernels/vector/peaks.h"

typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES)));

// With no dot-product instruction, bytes are multiplied in 16-bit lanes.
DEFINE_PEAK(peak_int8_scalar, 2, (halves)sum + (halves)left * (halves)right)
DEFINE_FP32_PEAK(peak_fp32_scalar)
DEFINE_READ_PEAK(peak_read_scalar)
