// Many fields of a config restate what its architecture or its other fields decide. Each is checked against
// the model that was built, so that none is passed over while it says something else.
#include "engine/model/config.h"

#include <fnmatch.h>

static double number_of(const json_t *value) { return json_is_true(value) ? 1 : json_number_value(value); }

static void confirm_number(struct config *config, const char *name, double built) {
    const json_t *value = config_peek(config, name);
    config_confirm(config, name,
                   (json_is_number(value) || json_is_boolean(value)) && number_of(value) == built);
}

static bool matches(const json_t *value, const char *pattern) {
    return json_is_string(value) && fnmatch(pattern, json_string_value(value), FNM_EXTMATCH) == 0;
}

static void confirm_text(struct config *config, const char *name, const char *pattern) {
    config_confirm(config, name, matches(config_peek(config, name), pattern));
}

// A pattern for the names that publishers give such a layer.
static const char *layer_type(const struct layer_spec *spec) {
    if (!spec->states[STATE_KV].heads) return "linear_attention";
    if (spec->selection.block) return "@(full_attention|indexed_attention|*sparse*)";
    return spec->states[STATE_KV].window ? "sliding_attention" : "full_attention";
}

static void confirm_element(struct config *config, const char *name, int layer, const char *pattern) {
    config_confirm(config, name, matches(json_array_get(config_peek(config, name), layer), pattern));
}

static void confirm_flag(struct config *config, const char *name, int layer, bool built) {
    const json_t *flag = json_array_get(config_peek(config, name), layer);
    config_confirm(config, name, flag && number_of(flag) == built);
}

static void confirm_layer(struct config *config, const struct hparams *hparams, int layer) {
    bool is_routed = layer_is_routed(hparams, layer);
    const struct layer_spec *spec = &hparams->specs[layer];
    bool is_linear = !spec->states[STATE_KV].heads, is_full = !is_linear && !spec->states[STATE_KV].window;
    confirm_element(config, "layer_types", layer, layer_type(spec));
    confirm_element(config, "mlp_layer_types", layer, is_routed ? "sparse" : "dense");
    const json_t *dense = config_peek(config, "mlp_only_layers"),
                 *flags = config_peek(config, "moe_layer_freq");
    config_confirm(config, "mlp_only_layers",
                   !hparams->experts || list_has_number(dense, layer) != is_routed);
    config_confirm(config, "moe_layer_freq",
                   json_is_array(flags) ? number_of(json_array_get(flags, layer)) == is_routed
                                        : number_of(flags) == 1);
    confirm_flag(config, "attn_type_list", layer, true);
    confirm_element(config, "indexer_types", layer,
                    !is_linear && !spec->selection.index_heads ? "shared" : "@(full|shared)");
    confirm_flag(config, "sparse_attention_config.sparse_disable_index_value", layer, spec->selection.block);
    int first_number = config_peek(config, "layer_types") ? 0 : 1; // GLM's and Kimi's
    const char *kda = "linear_attn_config.kda_layers";
    config_confirm(config, kda, list_has_number(config_peek(config, kda), first_number + layer) == is_linear);
    static const char *const periods[] = {"sliding_window_pattern", "full_attention_interval"};
    for (int index = 0; index < COUNT_OF(periods); index++) {
        json_int_t period = json_integer_value(config_peek(config, periods[index]));
        config_confirm(config, periods[index], period > 0 && ((layer + 1) % period == 0) == is_full);
    }
}

static void confirm_window(struct config *config, const struct hparams *hparams) {
    int window = 0;
    for (int layer = 0; layer < hparams->layers; layer++)
        window = MAX(window, hparams->specs[layer].states[STATE_KV].window);
    confirm_number(config, "use_sliding_window", window > 0);
    // In GGUF files of Mistral and Phi-3, every layer attends to all positions.
    bool is_idle = json_is_false(config_peek(config, "use_sliding_window")) ||
                   number_of(config_peek(config, "sliding_window")) >= hparams->trained_context ||
                   config_is(config, "model_type", "mistral") || config_is(config, "model_type", "mixtral") ||
                   config_is(config, "model_type", "phi3");
    if (is_idle && !config_peek(config, "like")) config_take(config, "sliding_window");
}

static void confirm_attention(struct config *config, const struct hparams *hparams) {
    const struct architecture *architecture = hparams->architecture;
    const struct layer_spec *spec = hparams->specs; // the first with attention
    while (spec < hparams->specs + hparams->layers - 1 && !spec->states[STATE_KV].heads) spec++;
    confirm_window(config, hparams);
    config_confirm(config, "use_bidirectional_attention", // "vision" concerns an image's tokens alone
                   !json_is_true(config_peek(config, "use_bidirectional_attention")) &&
                       !config_is(config, "use_bidirectional_attention", "all"));
    if (config_peek(config, "like")) // the other kinds change no work
        confirm_text(config, "rope.rope_type", "@(default|linear|yarn|llama3|proportional)");
    if (!architecture->qk_norm_is_optional)
        confirm_number(config, "use_qk_norm", architecture->qk_norm != QK_NORM_NONE);
    confirm_text(config, "qk_norm_type",
                 architecture->qk_norm == QK_NORM_ALL_HEADS ? "per_layer" : "per_head");
    if (architecture->has_biases || architecture->fuses_matrices || architecture->mixer == MIXER_MLA)
        confirm_number(config, "attention_bias", architecture->has_biases);
    confirm_number(config, "attn_output_gate", architecture->gates_attention);
    confirm_text(config, "output_gate_type",
                 architecture->recurrent_gate == GLU_SIGMOID ? "sigmoid" : "@(silu|swish)");
    if (architecture->mixer == MIXER_COMPRESSED) confirm_number(config, "num_key_value_heads", 1);
    if (architecture->mixer != MIXER_MLA) return;
    confirm_number(config, "mla_use_nope", architecture->has_no_rope || !spec->rope->size);
    confirm_number(config, "num_key_value_heads", spec->heads);
    confirm_number(config, "qk_head_dim", spec->key_size);
    double head_size = number_of(config_peek(config, "head_dim")); // publishers differ in which part it is
    config_confirm(config, "head_dim",
                   head_size == spec->key_size || head_size == spec->rope->size ||
                       head_size == spec->key_size - spec->rope->size);
}

// The engine has one variant of each of these.
static void confirm_variants(struct config *config, const struct hparams *hparams) {
    const struct architecture *architecture = hparams->architecture;
    confirm_number(config, "mhc", architecture->residual == RESIDUAL_HYPER);
    confirm_number(config, "latent_moe_use_norm", hparams->expert_latent > 0);
    confirm_number(config, "index_kpool_always_select_tail", architecture->indexer == INDEXER_POOLS);
    confirm_number(config, "index_kpool_compress", architecture->indexer == INDEXER_POOLS);
    confirm_number(config, "sparse_attention_config.use_sparse_attention", has_indexer(hparams));
    confirm_number(config, "indexer_kv_heads", has_indexer(hparams));
    confirm_text(config, "sparse_attention_config.sparse_score_type", "max");
    if (architecture->recurrent != MIXER_KDA) return;
    confirm_number(config, "linear_num_heads", hparams->specs->heads);
    confirm_number(config, "linear_attn_config.use_full_rank_gate", architecture->gates_attention);
}

static void confirm_feed_forward(struct config *config, const struct hparams *hparams) {
    enum glu activation = hparams->architecture->activation;
    confirm_text(config, "hidden_act",
                 activation == GLU_GEGLU            ? "gelu*"
                 : activation == GLU_SITU           ? "situ"
                 : activation == GLU_CLAMPED_SWIGLU ? "@(silu|swigluoai)"
                                                    : "@(silu|swish)");
    confirm_number(config, "enable_moe_block", hparams->experts > 0);
    // Gemma 4's dense models state a width for the experts that they lack.
    if (json_is_false(config_peek(config, "enable_moe_block"))) config_take(config, "moe_intermediate_size");
    if (!hparams->experts) return;
    confirm_number(config, "decoder_sparse_step", 1);
    confirm_number(config, "topk_group", hparams->expert_groups_used);
    confirm_number(config, "use_routing_bias", hparams->gating == GATING_SIGMOID);
    if (json_is_true(config_peek(config, "norm_topk_prob")) && hparams->renormalises)
        config_take(config, "norm_topk_prob");
    // An override that sizes the experts may size dense layers too, though this model has none.
    const struct config_field *width = LIST_NAMED(*config, "moe_intermediate_size");
    if (width && width->origin == FIELD_OVERRIDE) config_take(config, "intermediate_size");
    confirm_number(config, "shared_expert_intermediate_size", hparams->shared_width);
}

bool hf_config_check(struct config *config, const struct gguf *gguf, const struct hparams *hparams) {
    hf_config_note_read_keys(config, gguf, hparams);
    for (int layer = 0; layer < hparams->layers; layer++) confirm_layer(config, hparams, layer);
    confirm_attention(config, hparams);
    confirm_variants(config, hparams);
    confirm_feed_forward(config, hparams);
    return config_check_honoured(config);
}
