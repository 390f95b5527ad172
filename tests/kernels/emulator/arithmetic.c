#include "tests/kernels/emulator/arithmetic.h"

#include <immintrin.h>

#include "kernels/formats/formats.h"

static __m256i load(const void *words, int lane) {
    return _mm256_loadu_si256((const __m256i *)words + lane / 8);
}

static void add(void *sums, int lane, __m256i terms) {
    _mm256_storeu_si256((__m256i *)sums + lane / 8, _mm256_add_epi32(load(sums, lane), terms));
}

// Bytes are widened first, so that nothing saturates.
void emulated_vpdpbusd(void *sums, const void *unsigned_bytes, const void *signed_bytes, int lanes) {
    for (int lane = 0; lane < lanes; lane += 8) {
        __m256i left = load(unsigned_bytes, lane), right = load(signed_bytes, lane);
        add(sums, lane, _mm256_madd_epi16(_mm256_srli_epi16(left, 8), _mm256_srai_epi16(right, 8)));
        add(sums, lane,
            _mm256_madd_epi16(_mm256_srli_epi16(_mm256_slli_epi16(left, 8), 8),
                              _mm256_srai_epi16(_mm256_slli_epi16(right, 8), 8)));
    }
}

void emulated_vpdpwssd(void *sums, const void *left, const void *right, int lanes) {
    for (int lane = 0; lane < lanes; lane += 8)
        add(sums, lane, _mm256_madd_epi16(load(left, lane), load(right, lane)));
}

// The bf16 instructions read and write subnormals as zero, whatever MXCSR says.
static __m256 flushed(__m256 values) {
    __m256 magnitudes = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), values);
    return _mm256_xor_ps(
        values, _mm256_and_ps(magnitudes, _mm256_cmp_ps(magnitudes, _mm256_set1_ps(0x1p-126F), _CMP_LT_OQ)));
}

static __m256 half_of(__m256i pairs, int half) {
    return flushed((__m256)_mm256_slli_epi32(half ? _mm256_srli_epi32(pairs, 16) : pairs, 16));
}

void emulated_vdpbf16ps(void *sums, const void *left, const void *right, int lanes) {
    for (int lane = 0; lane < lanes; lane += 8) {
        __m256 sum = flushed((__m256)load(sums, lane));
        for (int half = 1; half >= 0; half--)
            sum = flushed(
                _mm256_fmadd_ps(half_of(load(left, lane), half), half_of(load(right, lane), half), sum));
        _mm256_storeu_ps((float *)sums + lane, sum);
    }
}

uint16_t emulated_bf16(float value) {
    if (isnan(value)) return (uint16_t)(float_bits(value) >> 16 | 0x40);
    return fabsf(value) < 0x1p-126F ? (uint16_t)(float_bits(value) >> 16 & 0x8000) : bf16_bits(value);
}
