#include "engine/model/model.h"

#include <math.h>

static uint64_t copy_parameters(const struct tensor *tensor) {
    return (uint64_t)(tensor->extent.columns + (tensor->bias != NULL)) * tensor->extent.rows;
}

struct model_stats model_stats(const struct model *model) {
    struct model_stats stats = {0};
    for (int layer = NO_LAYER; layer < model->hparams.layers; layer++)
        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct tensor *tensor = model_tensor(model, role, layer);
            if (role == ROLE_KEY_EXPAND || (role == ROLE_LM_HEAD && model->ties_embeddings)) continue;
            uint64_t copies = tensor->extent.copies, bytes = copies * tensor_copy_bytes(tensor);
            uint64_t bias_bytes = tensor->bias ? copies * tensor->extent.rows * sizeof(float) : 0;
            stats.weight_bytes += bytes + bias_bytes;
            stats.bytes_by_type[tensor->type] += bytes;
            stats.bytes_by_type[TYPE_F32] += bias_bytes;
            if (role_is_expert(role)) stats.expert_bytes += bytes;
            if (role == ROLE_ROPE_DIVISORS || role == ROLE_LONG_ROPE_DIVISORS) continue; // not learned
            stats.parameters += copies * copy_parameters(tensor);
            stats.active_parameters +=
                (role_is_expert(role) ? (uint64_t)model->hparams.experts_used : copies) *
                copy_parameters(tensor);
        }
    return stats;
}

static int64_t kept_positions(const struct hparams *hparams, int layer, int64_t length) {
    return layer_window(hparams, layer) ? MIN(length, layer_window(hparams, layer)) : length;
}

uint64_t model_kv_bytes(const struct model *model, enum kv_type kv, int64_t depth) {
    const struct hparams *hparams = &model->hparams;
    uint64_t positions = 0;
    for (int layer = 0; layer < hparams->layers; layer++) positions += kept_positions(hparams, layer, depth);
    return positions * hparams->kv_heads * cache_row_bytes(hparams, kv);
}

uint64_t model_separate_value_bytes(const struct model *model, enum kv_type kv, int64_t depth) {
    return (uint64_t)depth * model->hparams.layers * kv_vector_bytes(kv, model->hparams.kv_rank);
}

// Positions that the first `length` tokens of a sequence see between them.
static double positions_seen(const struct hparams *hparams, int layer, int64_t length) {
    double growing = (double)kept_positions(hparams, layer, length);
    return growing * (growing + 1) / 2 + ((double)length - growing) * growing;
}

static void count_heads(struct work *work, const struct hparams *hparams, int layer, struct pass_size pass,
                        struct attention_arithmetic arithmetic, int key_size, int value_size) {
    struct operator_work *attention = &work->operators[OPERATOR_ATTENTION];
    int64_t read = kept_positions(hparams, layer, pass.depth + 1) + pass.tokens - 1;
    double seen =
        positions_seen(hparams, layer, pass.depth + pass.tokens) - positions_seen(hparams, layer, pass.depth);
    attention->bytes +=
        (double)pass.sequences * (double)read * hparams->kv_heads * cache_row_bytes(hparams, pass.kv);
    attention->operations[arithmetic.scores] += 2 * seen * pass.sequences * hparams->heads * key_size;
    attention->operations[arithmetic.values] += 2 * seen * pass.sequences * hparams->heads * value_size;
}

void count_attention(struct work *work, const struct hparams *hparams, int layer, struct pass_size pass,
                     struct attention_arithmetic arithmetic) {
    count_heads(work, hparams, layer, pass, arithmetic, cached_key_size(hparams), cached_value_size(hparams));
}

void count_matrix(struct work *work, const struct tensor *tensor, enum role role, double copies_read,
                  double products, enum arithmetic bf16_arithmetic) {
    struct operator_work *counts = &work->operators[role_operator(role)];
    counts->bytes += copies_read * (double)tensor_copy_bytes(tensor);
    if (role != ROLE_EMBEDDING)
        counts->operations[type_arithmetic(tensor->type, bf16_arithmetic)] +=
            2 * products * tensor->extent.rows * tensor->extent.columns;
}

void count_expanded_attention(struct work *work, const struct model *model, int layer, struct pass_size pass,
                              struct attention_arithmetic arithmetic, enum arithmetic bf16_arithmetic) {
    const struct hparams *hparams = &model->hparams;
    struct work expansion = {0};
    count_heads(work, hparams, layer, pass, arithmetic, hparams->key_size, hparams->value_size);
    for (int role = ROLE_VALUE_UP; role <= ROLE_KEY_EXPAND; role++)
        count_matrix(&expansion, model_tensor(model, role, layer), role, hparams->heads,
                     (double)hparams->heads * (double)(pass.depth + pass.tokens), bf16_arithmetic);
    work_add(work, &(struct work){.operators[OPERATOR_ATTENTION] = work_total(&expansion)}, 1);
}

static void add_operator_work(struct operator_work *sum, const struct operator_work *part, double factor) {
    sum->bytes += factor * part->bytes;
    for (int arithmetic = 0; arithmetic < ARITHMETIC_COUNT; arithmetic++)
        sum->operations[arithmetic] += factor * part->operations[arithmetic];
}

static void add_matmul(struct work_breakdown *sum, const struct tensor *tensor, enum role role,
                       enum operator_kind kind, double copies_read, double vectors, double passes) {
    struct work work = {0};
    count_matrix(&work, tensor, role, copies_read, vectors, ARITHMETIC_FP32);
    const struct operator_work *counts = &work.operators[role_operator(role)];
    add_operator_work(&sum->total.operators[kind], counts, passes);
    add_operator_work(&sum->matmuls[tensor->type][role_is_expert(role)][kind], counts, passes);
}

struct work_breakdown model_work_breakdown(const struct model *model, struct pass_size pass, double passes) {
    const struct hparams *hparams = &model->hparams;
    struct work_breakdown sum = {0};
    struct work attention = {0};
    struct attention_arithmetic in_fp32 = {ARITHMETIC_FP32, ARITHMETIC_FP32};
    bool expands = expands_cache(hparams, pass.sequences, pass.tokens);
    double all_tokens = (double)pass.sequences * pass.tokens;
    add_matmul(&sum, model_tensor(model, ROLE_EMBEDDING, NO_LAYER), ROLE_EMBEDDING, OPERATOR_EMBEDDING,
               all_tokens / hparams->vocabulary, 0, passes);
    add_matmul(&sum, model_tensor(model, ROLE_LM_HEAD, NO_LAYER), ROLE_LM_HEAD, OPERATOR_HEAD, 1,
               pass.sequences, passes);
    sum.activations = passes * pass.sequences * (hparams->hidden + hparams->vocabulary);
    for (int layer = 0; layer < hparams->layers; layer++) {
        double fed_tokens = layer == hparams->layers - 1 ? pass.sequences : all_tokens, distinct = 0;
        if (layer_is_routed(hparams, layer)) {
            distinct = hparams->experts *
                       (1 - pow(1 - (double)hparams->experts_used / hparams->experts, fed_tokens));
            sum.total.routed_layers += passes;
            sum.total.distinct_experts += passes * distinct;
        }
        for (int role = ROLE_QUERY; role_is_matrix(role); role++) {
            const struct tensor *tensor = model_tensor(model, role, layer);
            double tokens = role_operator(role) == OPERATOR_PROJECTIONS ? all_tokens : fed_tokens;
            double vectors = tokens * (role_is_expert(role) ? hparams->experts_used : tensor->extent.copies);
            if (role != ROLE_KEY_EXPAND)
                sum.activations += passes * vectors * (tensor->extent.columns + tensor->extent.rows);
            if (expands && (role == ROLE_KEY_EXPAND || role == ROLE_VALUE_UP))
                add_matmul(&sum, tensor, role, OPERATOR_ATTENTION, hparams->heads,
                           (double)hparams->heads * (double)(pass.depth + pass.tokens), passes);
            else if (role != ROLE_KEY_EXPAND && !(expands && role == ROLE_KEY_UP))
                add_matmul(&sum, tensor, role, role_operator(role),
                           role_is_expert(role) ? distinct : tensor->extent.copies, vectors, passes);
        }
        if (expands)
            count_heads(&attention, hparams, layer, pass, in_fp32, hparams->key_size, hparams->value_size);
        else
            count_attention(&attention, hparams, layer, pass, in_fp32);
    }
    add_operator_work(&sum.attention, &attention.operators[OPERATOR_ATTENTION], passes);
    work_add(&sum.total, &attention, passes);
    return sum;
}

struct work model_work(const struct model *model, struct pass_size pass) {
    return model_work_breakdown(model, pass, 1).total;
}
