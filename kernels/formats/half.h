// The 16-bit float formats, one value at a time.
#pragma once

#include <math.h>
#include <string.h>

#include "common/base.h"

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint16_t read_u16(const uint8_t *bytes) { return (uint16_t)(bytes[0] | bytes[1] << 8); }
static inline void write_u16(uint8_t *bytes, uint16_t value) { memcpy(bytes, &value, sizeof value); }

static inline uint32_t read_u32(const uint8_t *bytes) {
    return read_u16(bytes) | (uint32_t)read_u16(bytes + 2) << 16;
}
static inline void write_u32(uint8_t *bytes, uint32_t value) { memcpy(bytes, &value, sizeof value); }

static inline float f16_value(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU;
    float value = magnitude < 0x400    ? (float)magnitude * 0x1p-24F
                  : magnitude < 0x7c00 ? float_from_bits((magnitude << 13) + (112U << 23))
                                       : float_from_bits(magnitude << 13 | 0x7f800000U);
    return half & 0x8000 ? -value : value;
}

// Rounds to nearest, ties to even.
static inline uint16_t f16_bits(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000, bits = float_bits(fabsf(value));
    if (!(fabsf(value) < 65520)) return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    if (fabsf(value) < 0x1p-14F) return (uint16_t)(sign | (uint32_t)lrintf(fabsf(value) * 0x1p24F));
    return (uint16_t)(sign | (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

static inline float bf16_value(uint16_t half) { return float_from_bits((uint32_t)half << 16); }

static inline uint16_t bf16_bits(float value) {
    uint32_t bits = float_bits(value);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
