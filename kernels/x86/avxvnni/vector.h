// AVX2's operations with the 256-bit dot products of AVX-VNNI.
#pragma once

#include "kernels/x86/avx2/operations.h"
#include "kernels/x86/instructions.h"

#define ACCUMULATE_VNNI ACCUMULATE_VEX
#include "kernels/x86/vnni.h"
