// What the Arm instruction sets give to kernels/arm/isas.c and to each other.
#pragma once

#include "kernels/select/isas.h"

// Each overrides part of the table of the one before it, starting from install_neon.
void install_i8mm(struct kernels *kernels);
void install_i8mm_bf16(struct kernels *kernels);
void install_sve(struct kernels *kernels);

// Quantised weights times up to FEW_TILE_TOKENS tokens. Unpacking sets its speed, so every ISA uses it.
void multiply_streamed_neon(const struct matmul *job);

read_loop peak_read_sve;
arithmetic_loop peak_int8_i8mm, peak_bf16_i8mm, peak_int8_sve, peak_bf16_sve, peak_fp32_sve;
