// The int8 operand for 16-bit sums: a group's bias is two int16, for the low and the high pair of each quad.
#pragma once

INLINE __m256i span_biases(__m256i zero, const struct int8_chunk *chunk, int span) {
    return _mm256_maddubs_epi16(zero, (__m256i)load_words(chunk->values + span * SPAN));
}

// Adds the halves of neighbouring words: those of `left`, then of `right`, in each 128 bits.
INLINE __m256i add_neighbours(__m256i left, __m256i right) {
    return _mm256_add_epi16((__m256i)alternate_in_halves(0, (f32x)left, (f32x)right),
                            (__m256i)alternate_in_halves(1, (f32x)left, (f32x)right));
}

static void prepare_pairs(enum tensor_type id, const float *values, int columns,
                          struct activations activations) {
    prepare_int8(id, values, columns, activations);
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

static void install_pair_biases(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (type_traits[type].zero && dot_bits(type_traits[type]) <= 4)
            kernels->quantise[type] = prepare_pairs;
}
