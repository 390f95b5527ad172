// Flash attention, by the kernel that suits the number of queries.
#pragma once

#include "kernels/vector/narrow_attention.h"
#include "kernels/vector/wide_attention.h"

// An ISA whose wide kernel is the faster for fewer queries says so.
#ifndef NARROW_ROWS
#define NARROW_ROWS(kv) MAX_NARROW_ROWS
#endif

INLINE bool is_narrow(const struct attention *attention) {
    return attention->rows <= NARROW_ROWS(attention->kv);
}

static struct attention_arithmetic attention_arithmetic(enum kv_type kv, int rows) {
    (void)rows;
    return (struct attention_arithmetic){kv == KV_Q8_0 ? ARITHMETIC_INT8 : WORD_ARITHMETIC, WORD_ARITHMETIC};
}

static void attention_begin(struct attention *attention, const float *const *queries, float scale) {
    int rows = (int)round_up(attention->rows, is_narrow(attention) ? MAX_GANG : BAND);
    for (int row = 0; row < rows; row++) {
        attention->positions[row] = attention->positions[MIN(row, attention->rows - 1)];
        attention->maximums[row] = LOWEST_SCORE;
        attention->sums[row] = 0;
    }
    memset(attention->outputs, 0, sizeof(float) * rows * kv_padded(attention->value_size));
    (is_narrow(attention) ? narrow_begin : wide_begin)(attention, queries, scale);
}

static void attention_update(struct attention *attention, const uint8_t *rows, int position, int count) {
    (is_narrow(attention) ? narrow_absorb : wide_absorb)(attention, rows, position, count);
}

static void attention_finish(struct attention *attention, float *const *outputs) {
    (is_narrow(attention) ? narrow_finish : wide_finish)(attention, outputs);
}

static void install_attention(struct kernels *kernels) {
    kernels->bf16_arithmetic = WORD_ARITHMETIC;
    kernels->attention_arithmetic = attention_arithmetic;
    kernels->attention_begin = attention_begin;
    kernels->attention_update = attention_update;
    kernels->attention_finish = attention_finish;
}
