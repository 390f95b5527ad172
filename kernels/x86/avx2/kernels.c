// The AVX2 table, with attention in fp32.
#define ISA "avx2"
#include "kernels/x86/avx2/vector.h"

#include "kernels/vector/attention_tiles.h"

#include "kernels/vector/attention.h"
#include "kernels/vector/codebook_matmul.h"
#include "kernels/vector/peaks.h"
#include "kernels/vector/rows.h"
#include "kernels/x86/avx2/gemv.h"
#include "kernels/x86/x86.h"

// Sums in int16 need a group's bias as two int16, for the low and the high pair of each quad.
INLINE __m256i span_biases(__m256i zero, const struct int8_chunk *chunk, int span) {
    return _mm256_maddubs_epi16(zero, (__m256i)load_words(chunk->values + span * SPAN));
}

// Adds the halves of neighbouring words: those of `left`, then of `right`, in each 128 bits.
INLINE __m256i add_neighbours(__m256i left, __m256i right) {
    return _mm256_add_epi16((__m256i)alternate_in_halves(0, (f32x)left, (f32x)right),
                            (__m256i)alternate_in_halves(1, (f32x)left, (f32x)right));
}

KERNEL(quantise_with_int16_biases, enum tensor_type id, const float *values, int columns,
       struct activations activations) {
    quantise_activations(id, values, columns, activations);
    __m256i zero = _mm256_set1_epi8((char)type_traits[id].zero);
    for (int first = 0; first < columns; first += CHUNK, activations.chunks += activations.chunk_stride) {
        struct int8_chunk *chunk = (struct int8_chunk *)activations.chunks;
        for (int span = 0; span < CHUNK_SPANS; span += 4) {
            __m256i sums = add_neighbours(
                add_neighbours(span_biases(zero, chunk, span), span_biases(zero, chunk, span + 1)),
                add_neighbours(span_biases(zero, chunk, span + 2), span_biases(zero, chunk, span + 3)));
            sums = _mm256_sub_epi16((__m256i){0}, sums); // [the spans' first 16 columns, their last][4 spans]
            if (type_traits[id].group == SPAN)
                _mm_storeu_si128(
                    (void *)(chunk->biases + span),
                    _mm_add_epi16(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1)));
            else
                store_words(chunk->biases + 2 * span,
                            __builtin_shufflevector((u32x)sums, (u32x)sums, 0, 4, 1, 5, 2, 6, 3, 7));
        }
    }
}

void install_avx2(struct kernels *kernels) {
    install_rows(kernels);
    install_quantised_matmuls(kernels);
    install_codebook_matmuls(kernels);
    install_float_matmuls(kernels);
    install_attention(kernels);
    for (int type = 0; type < TYPE_COUNT; type++) {
        if (!has_codebook(type_traits[type])) kernels->matmul[type] = gemv_or_gemm;
        if (type_traits[type].zero && dot_bits(type_traits[type]) <= 4)
            kernels->quantise[type] = quantise_with_int16_biases;
    }
}

// Sums stay in int16, as they may for 4-bit quants: the least work that AVX2 allows.
DEFINE_PEAK(peak_int8_avx2, 4, dot_step(4, (i32x)sum, left, right))
// The instructions of Winograd's form (int16_cache.h), which stand for two dot products.
DEFINE_PEAK(peak_int16_avx2, 4,
            dot_int16((i32x)sum, (u32x)_mm256_add_epi16((__m256i)left, (__m256i)right),
                      (u32x)_mm256_sub_epi16((__m256i)left, (__m256i)right)))
DEFINE_FP32_PEAK(peak_fp32_avx2)
DEFINE_READ_PEAK(peak_read_avx2)
