// MLA for a long prompt. A head expands the latent cache into its own keys and values, a block at a time, and
// attends to those: their vectors are a third as long, which outweighs the expansion once many queries share
// it.
#include <math.h>
#include <string.h>

#include "engine/forward/pass.h"
#include "engine/model/model.h"

enum { ROWS_AHEAD = 4, TASKS_PER_WORKER = 16 };

// Leaves `count` positions in the worker's expanded_cache.
static void expand_block(struct pass *pass, int head, const uint8_t *latent_rows, int count) {
    const struct hparams *hparams = pass->hparams;
    const struct kv_cache *cache = &pass->context->cache;
    struct rows expanded = pass->own->expanded, latent = {pass->own->latent_row, 0};
    struct product products[] = {
        {.matrix = pass_matrix(pass, ROLE_KEY_EXPAND),
         .copy = head,
         .tokens = count,
         .input = latent,
         .destination = into(expanded)},
        {.matrix = pass_matrix(pass, ROLE_VALUE_UP),
         .copy = head,
         .tokens = count,
         .input = latent,
         .destination = into(from_column(expanded, hparams->key_size))},
    };
    for (int index = 0; index < 2; index++)
        product_place_operand(&products[index], 0, pass->own->own_operands[index]);
    pass_observe(pass, latent_rows, (size_t)count * cache->row_bytes);
    for (int row = 0; row < count; row++, latent_rows += cache->row_bytes) {
        prefetch_bytes(latent_rows + ROWS_AHEAD * cache->row_bytes, cache->row_bytes);
        pass->kernels->load_kv(cache->kv, latent_rows, cached_key_size(hparams), latent.values);
        for (int index = 0; index < 2; index++)
            product_prepare_tokens(pass, &products[index], 0, (struct range){row, row + 1});
        memcpy(row_at(expanded, row) + hparams->key_size - hparams->rope_size,
               latent.values + hparams->kv_rank, hparams->rope_size * sizeof(float));
    }
    for (int index = 0; index < 2; index++) product_run_alone(pass, &products[index]);

    const struct attention *attention = &pass->own->expanded_attention;
    for (int row = 0; row < count; row++) {
        uint8_t *stored = pass->own->expanded_cache + row * attention->row_bytes;
        pass->kernels->store_kv(attention->kv, row_at(expanded, row), hparams->key_size, stored);
        pass->kernels->store_kv(attention->kv, row_at(expanded, row) + hparams->key_size, hparams->value_size,
                                stored + attention->value_offset);
    }
}

static void attend_head(struct pass *pass, struct heads queries, struct heads outputs, int head,
                        struct range tokens) {
    struct attention *attention = &pass->own->expanded_attention;
    const float *query_rows[MAX_ATTENTION_ROWS];
    float *output_rows[MAX_ATTENTION_ROWS];
    attention->rows = tokens.end - tokens.first;
    for (int row = 0; row < attention->rows; row++) {
        query_rows[row] = head_at(queries, tokens.first + row, head);
        output_rows[row] = head_at(outputs, tokens.first + row, head);
        attention->positions[row] = pass->shared->tokens[tokens.first + row].position;
    }
    pass->kernels->attention_begin(attention, query_rows, pass->hparams->attention_scale * (float)M_LOG2E);
    struct token_place last = pass->shared->tokens[tokens.end - 1];
    for (int position = 0; position <= last.position; position += ATTENTION_BLOCK) {
        int count = MIN(ATTENTION_BLOCK, last.position + 1 - position);
        expand_block(pass, head, kv_cache_row(&pass->context->cache, pass->layer, last.sequence, 0, position),
                     count);
        pass->kernels->attention_update(attention, pass->own->expanded_cache, position, count);
    }
    pass->kernels->attention_finish(attention, output_rows);
}

struct expansion {
    struct pass *pass;
    struct heads queries, outputs;
};

// An item is a head, and a unit a band of its queries. Each piece of a head expands the cache again.
static void attend_piece(void *state, struct piece piece) {
    const struct expansion *step = state;
    int first = piece.units.first * BAND_ROWS,
        count = MIN(step->pass->tokens, piece.units.end * BAND_ROWS) - first;
    int blocks = (int)divide_up(count, MAX_ATTENTION_ROWS);
    for (int head = piece.items.first; head < piece.items.end; head++)
        for (int block = 0; block < blocks; block++) {
            struct range tokens = even_part(count, block, blocks);
            attend_head(step->pass, step->queries, step->outputs, head,
                        (struct range){first + tokens.first, first + tokens.end});
        }
}

void attend_expanded(struct pass *pass, struct heads queries, struct heads outputs) {
    pass_charge(pass, OPERATOR_ATTENTION);
    if (pass_counts(pass))
        count_expanded_attention(
            pass->work, pass->context->weights->model, pass->layer,
            (struct pass_size){1, pass->tokens, pass->shared->tokens[0].position, pass->context->size.kv},
            pass->kernels->attention_arithmetic(KV_F16, pass->tokens), pass->kernels->bf16_arithmetic);
    struct lot heads = {
        .items = pass->hparams->heads, .units = (int)divide_up(pass->tokens, BAND_ROWS), .unit_cost = 1};
    struct division division = division_make(pass->worker, &heads, 1, 1);
    division_run(&division, TASKS_PER_WORKER, attend_piece, &(struct expansion){pass, queries, outputs});
    pass_barrier(pass);
    pass_charge(pass, OPERATOR_PROJECTIONS);
}
