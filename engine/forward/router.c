#include "engine/forward/pass.h"

#include <math.h>
#include <string.h>

static const float LEAST_WEIGHT_SUM = 0x1p-14F;

// The indices of the `wanted` largest values, largest first. Distinct whatever the values, NaN included.
static void find_largest(const float *values, int count, int wanted, int32_t *indices) {
    for (int index = 0; index < count; index++) {
        if (index >= wanted && !(values[index] > values[indices[wanted - 1]])) continue;
        int place = MIN(index, wanted - 1);
        for (; place > 0 && values[index] > values[indices[place - 1]]; place--)
            indices[place] = indices[place - 1];
        indices[place] = index;
    }
}

static float sum_of(const float *values, int count) {
    float sum = 0;
    for (int index = 0; index < count; index++) sum += values[index];
    return sum;
}

static void softmax(const struct kernels *kernels, float *values, int count) {
    float largest = values[0];
    for (int index = 1; index < count; index++) largest = MAX(largest, values[index]);
    kernels->exp2(values, (float)M_LOG2E, largest * (float)-M_LOG2E, count);
    kernels->axpby(values, 1 / sum_of(values, count), values, 0, count);
}

static void sigmoid(const struct kernels *kernels, float *values, int count) {
    kernels->exp2(values, (float)-M_LOG2E, 0, count);
    for (int index = 0; index < count; index++) values[index] = 1 / (1 + values[index]);
}

// Ranks the groups by their two best experts and rules out the experts of all but the best groups.
static void keep_best_groups(const struct hparams *hparams, float *ranks, float *group_ranks) {
    int size = hparams->experts / hparams->expert_groups;
    for (int group = 0; group < hparams->expert_groups; group++) {
        int32_t best[2] = {0};
        find_largest(ranks + group * size, size, MIN(2, size), best);
        group_ranks[group] = ranks[group * size + best[0]] + ranks[group * size + best[1]];
    }
    for (int group = 0; group < hparams->expert_groups; group++) {
        int better = 0;
        for (int other = 0; other < hparams->expert_groups; other++)
            better += group_ranks[other] > group_ranks[group] ||
                      (group_ranks[other] == group_ranks[group] && other < group);
        for (int expert = 0; better >= hparams->expert_groups_used && expert < size; expert++)
            ranks[group * size + expert] = -INFINITY;
    }
}

static void choose_experts(const struct pass *pass, int token, int32_t *experts, float *weights) {
    const struct hparams *hparams = pass->hparams;
    int count = hparams->experts, used = hparams->experts_used;
    float *scores = pass->own->scores, *ranks = scores + count;
    memcpy(scores, row_at(pass->shared->router_logits, token), count * sizeof *scores);
    if (hparams->gating == GATING_SOFTMAX) softmax(pass->kernels, scores, count);
    if (hparams->gating == GATING_SIGMOID) sigmoid(pass->kernels, scores, count);

    memcpy(ranks, scores, count * sizeof *scores);
    if (pass_vector(pass, ROLE_CHOICE_BIAS))
        pass->kernels->axpby(ranks, 1, pass_vector(pass, ROLE_CHOICE_BIAS), 1, count);
    if (hparams->expert_groups > 1) keep_best_groups(hparams, ranks, ranks + count);
    find_largest(ranks, count, used, experts);
    if (pass->context->routing)
        routing_choose(pass->context->routing, pass->layer, pass->context->tokens_run + token, experts);

    for (int choice = 0; choice < used; choice++) weights[choice] = scores[experts[choice]];
    if (hparams->gating == GATING_SOFTMAX_OF_CHOSEN) softmax(pass->kernels, weights, used);
    float sum = hparams->renormalises ? fmaxf(LEAST_WEIGHT_SUM, sum_of(weights, used)) : 1;
    for (int choice = 0; choice < used; choice++) weights[choice] *= hparams->expert_scale / sum;
}

// A counting sort, which keeps each expert's tokens in order.
static void sort_by_expert(const struct pass *pass, const struct token_buffers *chosen) {
    int experts = pass->hparams->experts, used = pass->hparams->experts_used;
    int32_t *starts = pass->own->expert_starts;
    memset(starts, 0, (experts + 1) * sizeof *starts);
    for (int choice = 0; choice < pass->tokens * used; choice++) starts[chosen->choices[choice]]++;
    for (int expert = 0; expert < experts; expert++) starts[expert + 1] += starts[expert];
    for (int token = pass->tokens - 1; token >= 0; token--)
        for (int choice = token * used; choice < (token + 1) * used; choice++) {
            int slot = --starts[chosen->choices[choice]];
            pass->own->sorted_tokens[slot] = token;
            pass->own->sorted_weights[slot] = chosen->choice_weights[choice];
        }
}

void route_tokens(struct pass *pass, struct rows normed) {
    project(pass, ROLE_ROUTER, normed, into(pass->shared->router_logits));
    struct token_step step = token_step_begin(pass, pass->tokens);
    for (int token = step.items.first; token < step.items.end; token++) {
        int first = token * pass->hparams->experts_used;
        choose_experts(pass, token, step.buffers->choices + first, step.buffers->choice_weights + first);
    }
    token_step_end(pass);
    sort_by_expert(pass, step.buffers);

    if (!pass_counts(pass)) return;
    pass->work->routed_layers++;
    for (int expert = 0; expert < pass->hparams->experts; expert++)
        pass->work->distinct_experts +=
            pass->own->expert_starts[expert + 1] > pass->own->expert_starts[expert];
    const struct observer *observer = &pass->context->observer;
    if (observer->routed) observer->routed(observer->state, pass->layer, pass->tokens, step.buffers->choices);
}
