// SVE's types at the one length that this folder is compiled for, so that vectors of C can be cast to them.
#pragma once

#include <arm_sve.h>

#define FIXED_LENGTH __attribute__((arm_sve_vector_bits(256)))
typedef svuint32_t sve_u32 FIXED_LENGTH;
typedef svuint64_t sve_u64 FIXED_LENGTH;
typedef svfloat32_t sve_f32 FIXED_LENGTH;
