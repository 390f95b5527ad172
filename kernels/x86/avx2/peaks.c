#include <immintrin.h>

#define VECTOR_BYTES 32
#include "kernels/vector/peaks.h"

// Sums stay in 16 bits, as they may for several steps with 4-bit weights: the least work that AVX2 allows.
INLINED words multiply_add_int8(words sum, words left, words right) {
    return (words)_mm256_add_epi16((__m256i)sum, _mm256_maddubs_epi16((__m256i)left, (__m256i)right));
}

// The instructions of Winograd's form (int16_pairs.h), which stand for two dot products.
INLINED words multiply_add_int16(words sum, words left, words right) {
    __m256i product = _mm256_madd_epi16(_mm256_add_epi16((__m256i)left, (__m256i)right),
                                        _mm256_sub_epi16((__m256i)left, (__m256i)right));
    return (words)_mm256_add_epi32((__m256i)sum, product);
}

uint64_t peak_read_avx2(const uint8_t *memory, size_t bytes, struct read_pattern pattern) {
    return read_all(memory, bytes, pattern);
}

double peak_int8_avx2(int rounds) { return multiply_all(rounds, multiply_add_int8, 1); }
double peak_int16_avx2(int rounds) { return 2 * multiply_all(rounds, multiply_add_int16, 2); }
double peak_fp32_avx2(int rounds) { return multiply_all(rounds, multiply_add_fp32, 4); }
