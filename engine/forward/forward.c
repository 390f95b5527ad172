// The forward pass, for every architecture.
#include <string.h>

#include "engine/forward/matmul.h"

const struct sublayer *const mixer_sublayers[MIXER_COUNT] = {
    [MIXER_GQA] = &gqa_sublayer, [MIXER_MLA] = &mla_sublayer, [MIXER_DELTA] = &delta_sublayer};
static const struct sublayer *const ffn_sublayers[FFN_COUNT] = {
    [FFN_DENSE] = &dense_sublayer, [FFN_MOE] = &moe_sublayer, [FFN_DENSE_AND_MOE] = &dense_and_moe_sublayer};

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

// The tensors on a sublayer's way out of the residual and back.
struct surroundings {
    enum role norm, post_norm;
    bool ends_layer;
};

static const struct surroundings around_mixer = {ROLE_ATTENTION_NORM, ROLE_POST_MIXER_NORM, false};
static const struct surroundings around_ffn = {ROLE_FFN_NORM, ROLE_POST_FFN_NORM, true};

static void add_normed_branch(struct pass *pass, const struct surroundings *around) {
    const float *layer_scale = pass_vector(pass, ROLE_LAYER_SCALE);
    float scale = around->ends_layer && layer_scale ? *layer_scale : 1;
    struct range mine = pass_share(pass, pass->tokens);
    for (int token = mine.first; token < mine.end; token++) {
        float *branch = row_at(pass->shared->branches, token);
        rms_norm_in_place(pass, branch, pass->hparams->hidden, around->post_norm);
        pass->kernels->axpby(row_at(pass->shared->residual, token), scale, branch, scale,
                             pass->hparams->hidden);
    }
    pass_barrier(pass);
}

// residual += sublayer(norm(residual)), which some architectures norm once more.
static void add_sublayer(struct pass *pass, const struct sublayer *sublayer,
                         const struct surroundings *around) {
    pass_charge(pass, sublayer->first_operator);
    struct rows input = pass_rms_norm(pass, pass->shared->residual, pass->hparams->hidden, around->norm);
    if (pass_vector(pass, around->post_norm)) {
        sublayer->run(pass, input, into(pass->shared->branches));
        add_normed_branch(pass, around);
        return;
    }
    struct destination residual = into(pass->shared->residual);
    residual.scale = pass->hparams->residual_scale;
    residual.accumulates = true;
    sublayer->run(pass, input, residual);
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

// Lambert's continued fraction, which is within 1e-4 everywhere and many times faster than tanhf.
static float quick_tanh(float value) {
    float x = MAX(-4.97F, MIN(4.97F, value)), square = x * x;
    return x * (135135 + square * (17325 + square * (378 + square))) /
           (135135 + square * (62370 + square * (3150 + square * 28)));
}

static void cap_logits(struct pass *pass) {
    float cap = pass->hparams->logit_cap, inverse = 1 / cap;
    struct range mine = pass_share(pass, pass->hparams->vocabulary);
    for (int token = 0; token < pass->tokens; token++) {
        float *logits = row_at(pass->shared->logits, token);
        for (int index = mine.first; index < mine.end; index++)
            logits[index] = cap * quick_tanh(logits[index] * inverse);
    }
}

static void compute_logits(struct pass *pass) {
    pass_charge(pass, OPERATOR_HEAD);
    pass->layer = NO_LAYER;
    struct destination logits = into(pass->shared->logits);
    logits.scale = 1 / pass->hparams->logit_divisor;
    project(pass, ROLE_LM_HEAD,
            pass_rms_norm(pass, pass->shared->residual, pass->hparams->hidden, ROLE_FINAL_NORM), logits);
    if (pass->hparams->logit_cap) cap_logits(pass);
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
        add_sublayer(&pass, mixer_sublayers[pass.spec->mixer], &around_mixer);
        if (pass.layer == pass.hparams->layers - 1) keep_output_tokens(&pass);
        if (pass.tokens) add_sublayer(&pass, ffn_sublayers[pass.spec->ffn], &around_ffn);
    }
    if (pass.tokens) compute_logits(&pass);
    pass_charge(&pass, OPERATOR_WAITING);
    pass.self->finished = pass.charged_until;
}
