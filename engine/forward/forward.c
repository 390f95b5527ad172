#include "engine/forward/pass.h"

#include <string.h>

#include "engine/model/model.h"
#include "kernels/formats/formats.h"

static void embed_tokens(struct pass *pass) {
    const struct hparams *hparams = pass->hparams;
    const struct matrix *table = pass_matrix(pass, ROLE_EMBEDDING);
    const struct tensor *tensor = table->pool->tensor;
    struct range mine = pass_share(pass, pass->tokens);
    for (int token = mine.first; token < mine.end; token++) {
        struct token_place place = pass->shared->tokens[token];
        float *row = row_at(pass->shared->residual, token);
        const uint8_t *panel = matrix_panel(table, 0, place.id / PANEL_ROWS);
        prefetch_row(panel, table->pool->panel_bytes, place.id % PANEL_ROWS);
        unpack_row(tensor->type, panel, place.id % PANEL_ROWS, hparams->hidden, row);
        if (hparams->embedding_scale != 1)
            pass->kernels->axpby(row, hparams->embedding_scale, row, 0, hparams->hidden);
        rope_rotation(hparams, pass->context->frequencies, place.position,
                      row_at(pass->shared->rotations, token));
    }
    if (pass_counts(pass))
        count_matrix(pass->work, tensor, ROLE_EMBEDDING, (double)pass->tokens / hparams->vocabulary, 0,
                     ARITHMETIC_FP32);
    pass_barrier(pass);
}

// Nothing attends after the last layer, so only the tokens that get logits need its feed-forward.
static void keep_output_tokens(struct pass *pass) {
    const struct batch *batch = pass->batch;
    if (batch->outputs == pass->tokens) return;
    for (int output = 0, last = -1; pass_counts(pass) && output < batch->outputs; output++) {
        last += batch->segments[output].count;
        memmove(row_at(pass->shared->residual, output), row_at(pass->shared->residual, last),
                pass->hparams->hidden * sizeof(float));
    }
    pass->tokens = batch->outputs;
    pass_barrier(pass);
}

static void compute_logits(struct pass *pass) {
    pass_charge(pass, OPERATOR_HEAD);
    pass->layer = NO_LAYER;
    struct destination logits = into(pass->shared->logits);
    logits.scale = 1 / pass->hparams->logit_divisor;
    project(pass, ROLE_LM_HEAD,
            pass_normalise(pass, pass->shared->residual, pass->hparams->hidden, ROLE_FINAL_NORM), logits);
}

void forward_pass(struct worker *worker, void *argument) {
    const struct batch *batch = argument;
    struct context *context = batch->context;
    struct seat *seat = seat_of(context, worker->index, worker->count);
    struct pass pass = {.worker = worker,
                        .batch = batch,
                        .context = context,
                        .hparams = &context->weights->model->hparams,
                        .kernels = context->kernels,
                        .shared = &context->shared,
                        .seat = seat,
                        .own = &seat->scratch,
                        .work = &seat->work,
                        .layer = NO_LAYER,
                        .tokens = batch->tokens,
                        .charged = OPERATOR_WAITING,
                        .charged_until = batch->started,
                        .share = 1.0 / worker->count};
    pass_charge(&pass, OPERATOR_EMBEDDING);
    embed_tokens(&pass);
    for (pass.layer = 0; pass.layer < pass.hparams->layers; pass.layer++) {
        attention_block(&pass);
        if (pass.layer == pass.hparams->layers - 1) keep_output_tokens(&pass);
        if (pass.tokens) feed_forward_block(&pass);
    }
    if (pass.tokens) compute_logits(&pass);
    pass_charge(&pass, OPERATOR_WAITING);
    seat->finished = pass.charged_until;
}
