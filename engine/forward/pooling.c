// Pools a block of positions into one row of a cache. Their values and gates wait in a window of their own,
// so a block may span passes, and a sequence may go back into the middle of one.
#include <string.h>

#include "engine/forward/pass.h"

enum { SUM_OF_VALUES, SUM_OF_WEIGHTS, LARGEST_GATE, LOADED_VALUES, LOADED_GATES, SUM_ROWS };

struct pooling pooling_take_buffers(struct mixer_scratch *scratch, const struct layer_spec *spec,
                                    enum state_kind unpooled, enum state_kind pooled, enum role offsets) {
    const struct state_layout *window = &spec->states[unpooled];
    struct pooling pooling = {unpooled, pooled, offsets,
                              .sums = take_rows(&scratch->own, SUM_ROWS, window->key_size)};
    pooling.projected = take_rows(&scratch->shared, scratch->size->batch,
                                  MAX(window->key_size + window->value_size, spec->states[pooled].key_size));
    return pooling;
}

void pooling_add(const struct pass *pass, const struct pooling *pooling, int token) {
    const struct state *window = pass_state(pass, pooling->unpooled);
    struct token_place place = pass->shared->tokens[token];
    int gates = window->layout->value_size, offset = place.position % pass->spec->selection.block;
    float *values = row_at(pooling->projected, token), *gate = values + window->layout->key_size;
    if (gates) pass->kernels->axpby(gate, 1, pass_vector(pass, pooling->offsets) + offset * gates, 1, gates);
    kv_row_store(window->layout, window->kv, pass->kernels, values, gate,
                 kv_cache_row(window, place.sequence, 0, place.position));
}

// Without gates, all positions weigh the same.
static void load_position(const struct pass *pass, const struct pooling *pooling, int sequence,
                          int position) {
    const struct state *window = pass_state(pass, pooling->unpooled);
    const uint8_t *row = kv_cache_row(window, sequence, 0, position);
    int width = window->layout->key_size;
    pass->kernels->load_kv(window->kv, row, width, row_at(pooling->sums, LOADED_VALUES));
    if (window->layout->value_size)
        pass->kernels->load_kv(window->kv, row + kv_vector_bytes(window->kv, width), width,
                               row_at(pooling->sums, LOADED_GATES));
    else
        memset(row_at(pooling->sums, LOADED_GATES), 0, width * sizeof(float));
}

// A window of two blocks has values twice as wide as a row. The earlier block gives its first half, and the
// row's own block its second.
float *pooling_finish(const struct pass *pass, const struct pooling *pooling, int token) {
    struct token_place place = pass->shared->tokens[token];
    const struct state_layout *window = &pass->spec->states[pooling->unpooled];
    int end = place.position + 1, size = pass->spec->states[pooling->pooled].key_size,
        block = pass->spec->selection.block;
    if (end % block) return NULL;
    float *sums = row_at(pooling->sums, SUM_OF_VALUES), *weights = row_at(pooling->sums, SUM_OF_WEIGHTS),
          *largest = row_at(pooling->sums, LARGEST_GATE);
    for (int channel = 0; channel < size; channel++) {
        sums[channel] = weights[channel] = 0;
        largest[channel] = LOWEST_SCORE;
    }
    for (int adds = 0; adds < 2; adds++)
        for (int position = MAX(0, end - window->window); position < end; position++) {
            load_position(pass, pooling, place.sequence, position);
            int first = (position - (end - window->window)) / block * size;
            float *gates = row_at(pooling->sums, LOADED_GATES) + first,
                  *values = row_at(pooling->sums, LOADED_VALUES) + first;
            for (int channel = 0; !adds && channel < size; channel++)
                largest[channel] = MAX(largest[channel], gates[channel]);
            if (!adds) continue;
            pass->kernels->axpby(gates, 1, largest, -1, size);
            pass->kernels->exp2(gates, (float)M_LOG2E, 0, size);
            pass->kernels->axpby(weights, 1, gates, 1, size);
            for (int channel = 0; channel < size; channel++)
                sums[channel] += gates[channel] * values[channel];
        }
    for (int channel = 0; channel < size; channel++) sums[channel] /= weights[channel];
    return sums;
}

void pooling_store(const struct pass *pass, const struct pooling *pooling, int token, const struct rope *rope,
                   int first_rotated, float *row) {
    const struct state *cache = pass_state(pass, pooling->pooled);
    struct token_place place = pass->shared->tokens[token];
    int number = (int)cache_rows(cache->layout, place.position);
    rope_apply_at(pass, rope, number * MAX(1, cache->layout->pooled), row + first_rotated);
    pass->kernels->store_kv(cache->kv, row, cache->layout->key_size,
                            kv_cache_row(cache, place.sequence, 0, number));
}
