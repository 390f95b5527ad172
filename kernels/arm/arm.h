// What the Arm instruction sets give to kernels/arm/isas.c and to each other.
#pragma once

#include "kernels/select/isas.h"

// neon fills a table, and each of the rest overrides part of the one before it.
installer install_neon, install_i8mm, install_i8mm_bf16, install_sve;

// Quantised weights times up to FEW_TILE_TOKENS tokens. Unpacking sets its speed, so every ISA uses it.
void gemv_quantised_neon(const struct matmul *job);

read_loop peak_read_sve;
arithmetic_loop peak_int8_neon, peak_int8_i8mm, peak_bf16_i8mm, peak_int8_sve, peak_bf16_sve, peak_fp32_sve;
