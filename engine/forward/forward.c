// The forward pass, for every architecture.
#include <string.h>

#include "engine/forward/matmul.h"

const struct sublayer *const mixer_sublayers[MIXER_COUNT] = {
    [MIXER_GQA] = &gqa_sublayer, [MIXER_MLA] = &mla_sublayer};
static const struct sublayer *const ffn_sublayers[FFN_COUNT] = {
    [FFN_DENSE] = &dense_sublayer, [FFN_MOE] = &moe_sublayer};

static void embed_tokens(struct pass *pass) {
    pass_charge(pass, OPERATOR_EMBEDDING);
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
        rope_prepare(pass, token);
    }
    if (pass_leads(pass))
        count_matmul(pass_counts(pass, OPERATOR_EMBEDDING), tensor,
                     (double)pass->tokens / hparams->vocabulary, 0, ARITHMETIC_FP32);
    pass_barrier(pass);
}

// residual += sublayer(norm(residual))
static void add_sublayer(struct pass *pass, const struct sublayer *sublayer, enum role norm) {
    struct destination residual = into(pass->shared->residual);
    residual.scale = pass->hparams->residual_scale;
    residual.accumulates = true;
    pass_charge(pass, sublayer->first_operator);
    sublayer->run(pass, pass_rms_norm(pass, pass->shared->residual, pass->hparams->hidden, norm), residual);
}

// Nothing attends after the last layer, so only the tokens that get logits need its feed-forward.
static void keep_output_tokens(struct pass *pass) {
    const struct batch *batch = pass->batch;
    if (batch->outputs == pass->tokens) return;
    for (int output = 0, last = -1; pass_leads(pass) && output < batch->outputs; output++) {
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
            pass_rms_norm(pass, pass->shared->residual, pass->hparams->hidden, ROLE_FINAL_NORM), logits);
}

static struct pass begin_pass(struct worker *worker, const struct batch *batch) {
    const struct context *context = batch->context;
    struct worker_data *self = worker_data_of(context, worker->index, worker->count);
    return (struct pass){.worker = worker,
                         .batch = batch,
                         .context = context,
                         .hparams = &context->weights->model->hparams,
                         .kernels = context->kernels,
                         .shared = &context->shared,
                         .self = self,
                         .own = &self->scratch,
                         .layer = NO_LAYER,
                         .tokens = batch->tokens,
                         .charged = OPERATOR_WAITING,
                         .charged_until = batch->started};
}

void forward_pass(struct worker *worker, void *argument) {
    struct pass pass = begin_pass(worker, argument);
    embed_tokens(&pass);
    for (pass.layer = 0; pass.layer < pass.hparams->layers; pass.layer++) {
        pass.spec = &pass.hparams->specs[pass.layer];
        add_sublayer(&pass, mixer_sublayers[pass.spec->mixer], ROLE_ATTENTION_NORM);
        if (pass.layer == pass.hparams->layers - 1) keep_output_tokens(&pass);
        if (pass.tokens) add_sublayer(&pass, ffn_sublayers[pass.spec->ffn], ROLE_FFN_NORM);
    }
    if (pass.tokens) compute_logits(&pass);
    pass_charge(&pass, OPERATOR_WAITING);
    pass.self->finished = pass.charged_until;
}
