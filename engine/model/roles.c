#include "engine/model/model.h"

#include <stdio.h>

static const char *const stems[ROLE_COUNT] = {
    [ROLE_EMBEDDING] = "token_embd",
    [ROLE_LM_HEAD] = "output",
    [ROLE_QUERY] = "attn_q",
    [ROLE_KEY] = "attn_k",
    [ROLE_VALUE] = "attn_v",
    [ROLE_ATTENTION_OUTPUT] = "attn_output",
    [ROLE_QUERY_DOWN] = "attn_q_a",
    [ROLE_QUERY_UP] = "attn_q_b",
    [ROLE_KV_DOWN] = "attn_kv_a_mqa",
    [ROLE_KEY_UP] = "attn_k_b",
    [ROLE_VALUE_UP] = "attn_v_b",
    [ROLE_KEY_EXPAND] = "attn_k_b",
    [ROLE_ROUTER] = "ffn_gate_inp",
    [ROLE_GATE] = "ffn_gate",
    [ROLE_UP] = "ffn_up",
    [ROLE_DOWN] = "ffn_down",
    [ROLE_SHARED_GATE] = "ffn_gate_shexp",
    [ROLE_SHARED_UP] = "ffn_up_shexp",
    [ROLE_SHARED_DOWN] = "ffn_down_shexp",
    [ROLE_EXPERT_GATE] = "ffn_gate_exps",
    [ROLE_EXPERT_UP] = "ffn_up_exps",
    [ROLE_EXPERT_DOWN] = "ffn_down_exps",
    [ROLE_FINAL_NORM] = "output_norm",
    [ROLE_ROPE_DIVISORS] = "rope_freqs",
    [ROLE_LONG_ROPE_DIVISORS] = "rope_factors_long",
    [ROLE_ATTENTION_NORM] = "attn_norm",
    [ROLE_QUERY_NORM] = "attn_q_norm",
    [ROLE_KEY_NORM] = "attn_k_norm",
    [ROLE_QUERY_RANK_NORM] = "attn_q_a_norm",
    [ROLE_KV_RANK_NORM] = "attn_kv_a_norm",
    [ROLE_SINKS] = "attn_sinks",
    [ROLE_FFN_NORM] = "ffn_norm",
    [ROLE_CHOICE_BIAS] = "exp_probs_b",
};

enum operator_kind role_operator(enum role role) {
    if (role == ROLE_EMBEDDING) return OPERATOR_EMBEDDING;
    if (role == ROLE_LM_HEAD) return OPERATOR_HEAD;
    if (role == ROLE_ROUTER) return OPERATOR_ROUTER;
    return role >= ROLE_GATE && role <= ROLE_EXPERT_DOWN ? OPERATOR_EXPERTS : OPERATOR_PROJECTIONS;
}

bool role_is_optional(const struct hparams *hparams, enum role role) {
    if (role == ROLE_QUERY_NORM || role == ROLE_KEY_NORM) return hparams->architecture->head_norm_is_optional;
    return role == ROLE_LM_HEAD || role == ROLE_ROPE_DIVISORS || role == ROLE_LONG_ROPE_DIVISORS ||
           role == ROLE_CHOICE_BIAS;
}

static struct extent extent_if(bool present, int columns, int rows, int copies) {
    return present && columns && rows && copies ? (struct extent){columns, rows, copies} : (struct extent){0};
}

static struct extent vector_if(bool present, int size) { return extent_if(present, size, 1, 1); }

static struct extent whole_model_extent(const struct hparams *hparams, enum role role) {
    if (role == ROLE_EMBEDDING || role == ROLE_LM_HEAD)
        return (struct extent){hparams->hidden, hparams->vocabulary, 1};
    if (role == ROLE_FINAL_NORM) return vector_if(true, hparams->hidden);
    return vector_if(role == ROLE_ROPE_DIVISORS || role == ROLE_LONG_ROPE_DIVISORS, hparams->rope_size / 2);
}

// `part` is 0 for gate, 1 for up and 2 for down.
static struct extent gated_extent(bool present, int part, int hidden, int width, int copies) {
    return part == 2 ? extent_if(present, width, hidden, copies) : extent_if(present, hidden, width, copies);
}

struct extent role_extent(const struct hparams *hparams, enum role role, int layer) {
    if (layer == NO_LAYER) return whole_model_extent(hparams, role);
    int hidden = hparams->hidden, heads = hparams->heads, key_size = hparams->key_size;
    bool latent = hparams->kv_rank > 0, routed = layer_is_routed(hparams, layer);
    enum head_norm norm = hparams->architecture->head_norm;
    switch (role) {
    case ROLE_QUERY: return extent_if(!hparams->query_rank, hidden, heads * key_size, 1);
    case ROLE_KEY: return extent_if(!latent, hidden, hparams->kv_heads * key_size, 1);
    case ROLE_VALUE: return extent_if(!latent, hidden, hparams->kv_heads * hparams->value_size, 1);
    case ROLE_ATTENTION_OUTPUT: return extent_if(true, heads * hparams->value_size, hidden, 1);
    case ROLE_QUERY_DOWN: return extent_if(latent, hidden, hparams->query_rank, 1);
    case ROLE_QUERY_UP: return extent_if(latent, hparams->query_rank, heads * key_size, 1);
    case ROLE_KV_DOWN: return extent_if(latent, hidden, cached_key_size(hparams), 1);
    case ROLE_KEY_UP: return extent_if(latent, key_size - hparams->rope_size, hparams->kv_rank, heads);
    case ROLE_VALUE_UP: return extent_if(latent, hparams->kv_rank, hparams->value_size, heads);
    case ROLE_ROUTER: return extent_if(routed, hidden, hparams->experts, 1);
    case ROLE_GATE ... ROLE_DOWN:
        return gated_extent(!routed, role - ROLE_GATE, hidden, hparams->dense_width, 1);
    case ROLE_SHARED_GATE ... ROLE_SHARED_DOWN:
        return gated_extent(routed, role - ROLE_SHARED_GATE, hidden,
                            hparams->shared_experts * hparams->expert_width, 1);
    case ROLE_EXPERT_GATE ... ROLE_EXPERT_DOWN:
        return gated_extent(routed, role - ROLE_EXPERT_GATE, hidden, hparams->expert_width, hparams->experts);
    case ROLE_ATTENTION_NORM:
    case ROLE_FFN_NORM: return vector_if(true, hidden);
    case ROLE_QUERY_NORM:
        return vector_if(norm != HEAD_NORM_NONE, (norm == HEAD_NORM_ALL ? heads : 1) * key_size);
    case ROLE_KEY_NORM:
        return vector_if(norm != HEAD_NORM_NONE, (norm == HEAD_NORM_ALL ? hparams->kv_heads : 1) * key_size);
    case ROLE_QUERY_RANK_NORM: return vector_if(latent, hparams->query_rank);
    case ROLE_KV_RANK_NORM: return vector_if(latent, hparams->kv_rank);
    case ROLE_SINKS: return vector_if(hparams->architecture->has_sinks, heads);
    case ROLE_CHOICE_BIAS: return vector_if(routed, hparams->experts);
    default: return (struct extent){0};
    }
}

struct tensor_name tensor_name(const char *stem, int layer, const char *suffix) {
    struct tensor_name name;
    if (layer == NO_LAYER)
        snprintf(name.text, sizeof name.text, "%s.%s", stem, suffix);
    else
        snprintf(name.text, sizeof name.text, "blk.%d.%s.%s", layer, stem, suffix);
    return name;
}

struct tensor_name role_name(const struct hparams *hparams, enum role role, int layer, const char *suffix) {
    bool renamed = role == ROLE_FFN_NORM && hparams->architecture->ffn_norm;
    return tensor_name(renamed ? hparams->architecture->ffn_norm : stems[role], layer,
                       role == ROLE_CHOICE_BIAS ? "bias" : suffix);
}

static const struct fusion fusions[] = {
    {"attn_qkv", ROLE_QUERY, ROLE_VALUE},
    {"ffn_up", ROLE_GATE, ROLE_UP},
    {"ffn_gate_up_exps", ROLE_EXPERT_GATE, ROLE_EXPERT_UP},
};

const struct fusion *role_fusion(enum role role) {
    for (int index = 0; index < COUNT_OF(fusions); index++)
        if (role >= fusions[index].first && role <= fusions[index].last) return &fusions[index];
    return NULL;
}

int fused_rows_before(const struct hparams *hparams, const struct fusion *fusion, int role, int layer) {
    int rows = 0;
    for (int earlier = fusion->first; earlier < role; earlier++)
        rows += role_extent(hparams, earlier, layer).rows;
    return rows;
}
