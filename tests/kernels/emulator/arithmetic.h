// The dot-product instructions, each over `lanes` words of memory; `lanes` is a multiple of 8.
#pragma once

#include "common/base.h"

void emulated_vpdpbusd(void *sums, const void *unsigned_bytes, const void *signed_bytes, int lanes);
void emulated_vpdpwssd(void *sums, const void *left, const void *right, int lanes);
void emulated_vdpbf16ps(void *sums, const void *left, const void *right, int lanes);

// VCVTNEPS2BF16
uint16_t emulated_bf16(float value);
