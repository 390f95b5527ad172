// Flash attention, by the kernel that suits the number of queries.
#pragma once

#include "kernels/vector/decode_attention.h"
#include "kernels/vector/indexer.h"
#include "kernels/vector/prefill_attention.h"

#ifndef DECODE_ROWS
#define DECODE_ROWS(kv) MAX_DECODE_ROWS
#endif

INLINE bool is_decode(const struct attention *attention) {
    return attention->rows <= DECODE_ROWS(attention->kv);
}

static struct attention_arithmetic attention_arithmetic(enum kv_type kv, int rows) {
    (void)rows;
    return (struct attention_arithmetic){kv == KV_Q8_0 ? ARITHMETIC_INT8 : WORD_ARITHMETIC, WORD_ARITHMETIC};
}

KERNEL(attention_begin, struct attention *attention, const float *const *queries, float scale) {
    reset_softmax(attention, is_decode(attention) ? MAX_GQA_SIZE : TILE_QUERIES);
    (is_decode(attention) ? decode_attention_begin : prefill_attention_begin)(attention, queries, scale);
}

KERNEL(attention_update, struct attention *attention, const uint8_t *rows, int position, int count) {
    (is_decode(attention) ? decode_attention : prefill_attention)(attention, rows, position, count);
}

KERNEL(attention_finish, struct attention *attention, float *const *outputs) {
    (is_decode(attention) ? decode_attention_finish : prefill_attention_finish)(attention, outputs);
}

static void install_attention(struct kernels *kernels) {
    kernels->bf16_arithmetic = WORD_ARITHMETIC;
    kernels->attention_arithmetic = attention_arithmetic;
    kernels->attention_begin = attention_begin;
    kernels->attention_update = attention_update;
    kernels->attention_finish = attention_finish;
    kernels->indexer_scores = indexer_scores;
}
