// An n-gram table. The rows that a token's newest n-grams hash to give a key and a value. Each stream takes
// the value as far as it matches the key, and a dilated convolution of that as well.
#include <string.h>

#include "engine/forward/matmul.h"

static void look_up_ngrams(const struct pass *pass, int token, float *values) {
    const struct ngram_hash *hash = &pass->hparams->ngrams;
    const struct matrix *table = &pass->context->weights->pools.matrices[0][ROLE_NGRAM_TABLE];
    struct token_place place = pass->shared->tokens[token];
    const int32_t *history = pass->shared->history + (size_t)place.sequence * pass->context->size.positions;
    uint64_t mixed = place.id * hash->multipliers[0];
    bool has_ended = false;
    for (int back = 1, head = 0; back < hash->longest; back++) {
        int32_t earlier = back <= place.position ? history[place.position - back] : -1;
        has_ended |= earlier < 0 || earlier == hash->end_token;
        mixed ^= (has_ended ? hash->end_token : earlier) * hash->multipliers[back];
        for (; head < back * hash->heads_per_length; head++)
            look_up_row(table, (int)(hash->first_rows[head] + mixed % hash->row_counts[head]),
                        values + head * table->pool->tensor->extent.columns);
    }
}

static void norm_stream(const struct pass *pass, float *normed, const float *values, enum role weights,
                        int first) {
    pass->kernels->rms_norm(normed + first, values + first, pass_vector(pass, weights) + first,
                            pass->hparams->hidden, pass->hparams->norm_epsilon);
}

// Leaves the convolution's input in the window. `keys` and `spare` are as wide as the residual.
static void add_gated_value(const struct pass *pass, int token, const float *value, float *keys,
                            float *spare) {
    static const float LEAST_MATCH = 1e-6F;
    int hidden = pass->hparams->hidden;
    float *streams = row_at(pass->shared->residual, token);
    for (int first = 0; first < pass->hparams->streams * hidden; first += hidden) {
        norm_stream(pass, keys, keys, ROLE_NGRAM_KEY_NORM, first);
        norm_stream(pass, spare, streams, ROLE_NGRAM_QUERY_NORM, first);
        float match = dot_product(keys + first, spare + first, hidden) / sqrtf((float)hidden);
        float gate = sigmoid_of(copysignf(sqrtf(fmaxf(LEAST_MATCH, fabsf(match))), match));
        pass->kernels->axpby(spare + first, 0, value, gate, hidden);
        pass->kernels->axpby(streams + first, 1, spare + first, 1, hidden);
        norm_stream(pass, spare, spare, ROLE_NGRAM_FILTER_NORM, first);
    }
    const struct state *window = pass_state(pass, STATE_NGRAM);
    struct token_place place = pass->shared->tokens[token];
    pass->kernels->store_kv(window->kv, spare, window->layout->key_size,
                            kv_cache_row(window, place.sequence, 0, place.position));
}

static void add_convolution(const struct pass *pass, int token, float *sums, float *inputs) {
    const struct state *window = pass_state(pass, STATE_NGRAM);
    struct token_place place = pass->shared->tokens[token];
    int width = window->layout->key_size, taps = pass->spec->extents[ROLE_NGRAM_FILTER].columns;
    memset(sums, 0, width * sizeof *sums);
    for (int tap = taps - 1, position = place.position; tap >= 0 && position >= 0;
         tap--, position -= pass->hparams->ngrams.longest) {
        const float *weights = pass_vector(pass, ROLE_NGRAM_FILTER) + tap * width;
        pass->kernels->load_kv(window->kv, kv_cache_row(window, place.sequence, 0, position), width, inputs);
        for (int channel = 0; channel < width; channel++) sums[channel] += weights[channel] * inputs[channel];
    }
    pass->kernels->glu(GLU_SIGMOID, sums, sums, sums, width); // which makes SiLU
    pass->kernels->axpby(row_at(pass->shared->residual, token), 1, sums, 1, width);
}

void ngrams_add(struct pass *pass) {
    int batch = pass->context->size.batch;
    struct rows found = pass->shared->branches, values = from_row(found, batch);
    struct rows keys = pass->shared->wide, spare = from_row(keys, batch);
    struct range mine = pass_share(pass, pass->tokens);
    pass_charge(pass, OPERATOR_EMBEDDING);
    const struct tensor *table = model_tensor(pass->context->weights->model, ROLE_NGRAM_TABLE, NO_LAYER);
    if (pass_leads(pass))
        count_matmul(pass_counts(pass, OPERATOR_EMBEDDING), table,
                     (double)pass->tokens * pass->hparams->ngrams.heads / table->extent.rows, 0,
                     ARITHMETIC_FP32);
    for (int token = mine.first; token < mine.end; token++) look_up_ngrams(pass, token, row_at(found, token));
    pass_barrier(pass);

    pass_charge(pass, OPERATOR_PROJECTIONS);
    matmuls_add_role(pass, ROLE_NGRAM_KEY, found, into(keys));
    project(pass, ROLE_NGRAM_VALUE, found, into(values));
    for (int token = mine.first; token < mine.end; token++)
        add_gated_value(pass, token, row_at(values, token), row_at(keys, token), row_at(spare, token));
    pass_barrier(pass);
    for (int token = mine.first; token < mine.end; token++)
        add_convolution(pass, token, row_at(keys, token), row_at(spare, token));
    pass_barrier(pass);
}
