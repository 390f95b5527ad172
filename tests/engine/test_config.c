// A config's fields are each honoured or refused by name.
#include "engine/model/model.h"
#include "tests/support/support.h"

#define SIZES                                                                                                \
    "'num_hidden_layers': 6, 'hidden_size': 512, 'num_attention_heads': 4, 'vocab_size': 3000, 'intermediate_size': 1536"
#define DENSE "'model_type': 'llama', " SIZES
#define SPARSE                                                                                               \
    "'model_type': 'qwen3_moe', 'num_experts': 20, 'num_experts_per_tok': 3, 'moe_intermediate_size': 96, " SIZES
#define LATENT_SIZES                                                                                         \
    "'kv_lora_rank': 128, 'qk_nope_head_dim': 32, 'qk_rope_head_dim': 16, 'v_head_dim': 32, " SIZES
#define LATENT "'model_type': 'deepseek_v3', " LATENT_SIZES
#define HYBRID                                                                                               \
    "'model_type': 'qwen3_5_text', 'head_dim': 64, 'linear_conv_kernel_dim': 4, 'linear_key_head_dim': 32, 'linear_value_head_dim': 32, 'linear_num_key_heads': 2, 'linear_num_value_heads': 6, " SIZES
#define GEMMA                                                                                                \
    "'model_type': 'gemma4_text', 'head_dim': 32, 'global_head_dim': 64, 'num_global_key_value_heads': 1, 'sliding_window': 48, " SIZES
#define EVERY_THIRD(other)                                                                                   \
    "'layer_types': ['" other "', '" other "', 'full_attention', '" other "', '" other "', 'full_attention']"

#define INDEXED                                                                                              \
    LATENT_SIZES                                                                                             \
    ", 'model_type': 'glm_moe_dsa', 'q_lora_rank': 64, 'index_n_heads': 2, 'index_head_dim': 32, 'index_topk': 40"
#define KDA                                                                                                  \
    LATENT_SIZES ", 'attn_res_block_size': 4, 'activation_situ_beta': 4, 'activation_situ_linear_beta': 25"
#define KIMI_K3(fields)                                                                                      \
    "'model_type': 'kimi_k3', 'text_config': {'model_type': 'kimi_linear', " KDA ", " fields "}"
#define KDA_SIZES "'head_dim': 32, 'short_conv_kernel_size': 4"

static struct error error;

// `fields` has apostrophes for quotation marks.
static struct model *open_config(const char *fields) {
    char *text = kept_text("{%s}", fields);
    for (char *at = text; (at = strchr(at, '\''));) *at = '"';
    return model_open(kept_text("%s:q8_0", scratch_text("config.json", text)), 0, &error);
}

static struct model_stats stats_of(const char *fields) {
    struct model *model = open_config(fields);
    if (!model) fail_msg("%s: %s", fields, error.message);
    struct model_stats stats = model_stats(model);
    model_close(model);
    return stats;
}

static void assert_refusals(const char *const (*faults)[2], int count) {
    for (int index = 0; index < count; index++) {
        if (open_config(faults[index][0])) fail_msg("accepted: %s", faults[index][0]);
        assert_int_equal(error.status, STATUS_BAD_INPUT);
        assert_contains(error.message, faults[index][1]);
    }
}

static void any_synonym_replaces_the_inherited_field(void **state) {
    (void)state;
    static const char *const models[] = {"deepseek-v3", "glm-4.5-air", "qwen3-30b-a3b", "gpt-oss-20b"};
    static const char *const counts[] = {"num_experts", "n_routed_experts", "num_local_experts"};
    for (int model = 0; model < COUNT_OF(models); model++)
        for (int count = 0; count < COUNT_OF(counts); count++) {
            struct model *opened = open_config(
                kept_text("'like': '%s', '%s': 72, 'top_k_experts': 7", models[model], counts[count]));
            assert_int_equal(opened->hparams.experts, 72);
            assert_int_equal(opened->hparams.experts_used, 7);
            model_close(opened);
        }
    struct model *model = open_config("'like': 'kimi-k2', 'rope_parameters': {'rope_theta': 777}");
    assert_true(model->hparams.ropes->base == 777 && !model->hparams.ropes->yarn);
    model_close(model);
}

static void an_override_that_does_nothing_is_refused(void **state) {
    (void)state;
    static const char *const faults[][2] = {
        {"'like': 'olmoe-1b-7b', 'num_expert': 32", "'num_expert' would change nothing"},
        {"'like': 'olmoe-1b-7b', 'torch_dtype': 'float16'", "'torch_dtype'"},
        {"'like': 'olmoe-1b-7b', 'kv_lora_rank': 256", "'kv_lora_rank'"},
        {"'like': 'qwen3-235b-a22b', 'intermediate_size': 1024", "'intermediate_size'"},
        {"'like': 'qwen3-8b', 'experts_per_token': 2", "'experts_per_token'"},
        {"'like': 'qwen3-8b', 'n_shared_experts': 2", "'n_shared_experts'"},
        {"'like': 'qwen3-8b', 'first_k_dense_replace': 2", "'first_k_dense_replace'"},
        {"'like': 'mistral-7b', 'sliding_window': 512", "'sliding_window'"},
        {"'like': 'mistral-7b', 'use_qk_norm': true", "'use_qk_norm'"},
        {"'like': 'mistral-7b', 'rope_scaling': {'factor': 4}", "'rope_scaling.factor'"},
        {"'like': 'mistral-7b', 'rope_scaling': {'type': 'dynamic', 'factor': 4}", "'rope_scaling.type'"},
        {"'like': 'kimi-k2', 'num_key_value_heads': 8", "'num_key_value_heads'"},
        {"'like': 'kimi-k2', 'head_dim': 96", "'head_dim'"},
        {"'like': 'kimi-k2', 'num_experts': 96, 'n_routed_experts': 48", "contradicts"},
    };
    assert_refusals(faults, COUNT_OF(faults));
}

static void a_structural_field_that_is_not_honoured_is_refused(void **state) {
    (void)state;
    static const char *const faults[][2] = {
        {LATENT ", 'total_experts': 20, 'num_experts_per_tok': 3", "'total_experts'"},
        {DENSE ", 'num_experts_per_tok': 3", "'num_experts_per_tok'"},
        {DENSE ", 'mlp_bias': true", "'mlp_bias'"},
        {DENSE ", 'sliding_window': 256", "'sliding_window'"},
        {DENSE ", 'use_sliding_window': true", "'use_sliding_window'"},
        {DENSE ", 'num_kv_shared_layers': 2", "'num_kv_shared_layers'"},
        {DENSE ", 'v_head_dim': 64", "'v_head_dim'"},
        {DENSE ", 'hidden_act': 'relu2'", "'hidden_act'"},
        {DENSE ", 'layer_types': ['full_attention', 'linear_attention']", "'layer_types'"},
        {SPARSE ", 'mlp_only_layers': [1, 4]", "'mlp_only_layers'"},
        {SPARSE ", 'decoder_sparse_step': 2", "'decoder_sparse_step'"},
        {SPARSE ", 'moe_layer_freq': 2", "'moe_layer_freq'"},
        {SPARSE ", 'moe_layer_freq': [0, 1, 0, 1, 0, 1]", "'moe_layer_freq'"},
        {SPARSE ", 'moe_latent_size': 128", "'moe_latent_size'"},
        {SPARSE ", 'scoring_func': 'sparsemax'", "'scoring_func'"},
        {HYBRID ", 'attn_output_gate': false", "'attn_output_gate'"},
        {HYBRID ", 'full_attention_interval': 2, " EVERY_THIRD("linear_attention"),
         "'full_attention_interval'"},
        {HYBRID ", " EVERY_THIRD("sliding_attention"), "'layer_types'"},
        {DENSE ", 'linear_num_key_heads': 2", "'linear_num_key_heads'"},
        {GEMMA ", 'hidden_size_per_layer_input': 128", "'hidden_size_per_layer_input'"},
        {GEMMA ", 'enable_moe_block': true", "'enable_moe_block'"},
        {LATENT ", 'index_topk': 40", "'index_topk'"},
        {LATENT ", 'hc_mult': 4", "'hc_mult'"},
        {INDEXED ", 'indexer_types': ['full', 'full', 'pooled', 'full', 'full', 'full']", "'indexer_types'"},
        {KIMI_K3("'linear_attn_config': {" KDA_SIZES ", 'full_attn_layers': [3, 6], 'kda_layers': [1, 2]}"),
         "'linear_attn_config.kda_layers'"},
        {KIMI_K3("'linear_attn_config': {" KDA_SIZES ", 'full_attn_layers': [3, 6], 'num_heads': 9}"),
         "'linear_attn_config.num_heads'"},
        {"'like': 'deepseek-v4-flash', 'compress_ratios': [0, 4]",
         "'compress_ratios' must list a number for each layer"},
        {"'text_config': {" SPARSE ", 'zero_expert_num': 8}", "'zero_expert_num'"},
    };
    assert_refusals(faults, COUNT_OF(faults));
}

static void an_unknown_architecture_is_named_with_a_next_step(void **state) {
    (void)state;
    static const char *const faults[][2] = {
        {"'model_type': 'next_year_vl', 'text_config': {" SIZES "}",
         "unknown architecture: model_type 'next_year_vl'"},
        {"'model_type': 'mamba2', 'limits': [-Infinity, Infinity, NaN]",
         "unknown architecture: model_type 'mamba2'"},
        {"'model_type': 'mamba2'", "total and active parameters"},
        {DENSE ", 'head_dim': Infinity", "'head_dim' must be a whole number"},
    };
    assert_refusals(faults, COUNT_OF(faults));
}

static void forms_of_one_model_give_the_same_parameters(void **state) {
    (void)state;
    static const char *const alike[][2] = {
        {DENSE, "'model_type': 'llama', 'text_config': {" SIZES "}, 'vision_config': {'hidden_size': 64}"},
        {DENSE,
         "'model_type': 'llava', 'image_seq_length': 576, 'hidden_size': 64, 'text_config': {" DENSE "}"},
        {DENSE, DENSE
         ", 'mlp_bias': false, 'pad_token_id': 3, 'attention_dropout': 0.1, 'tuned_by': 'us', 'top_k': 50,"
         "'quantization_config': {'group_size': 32}, 'sliding_window': 64, 'use_sliding_window': false"},
        {DENSE ", 'tie_word_embeddings': true", "'tie_word_embeddings': true, 'text_config': {" DENSE "}"},
        {SPARSE, SPARSE ", 'num_local_experts': 20.0, 'mlp_only_layers': [], 'decoder_sparse_step': 1"},
        {SPARSE ", 'first_k_dense_replace': 2", SPARSE ", 'mlp_only_layers': [1, 0]"},
        {SPARSE ", 'first_k_dense_replace': 2", SPARSE ", 'moe_layer_freq': [0, 0, 1, 1, 1, 1]"},
        {HYBRID ", 'full_attention_interval': 3", HYBRID ", " EVERY_THIRD("linear_attention")},
        {GEMMA ", 'sliding_window_pattern': 3",
         GEMMA ", 'enable_moe_block': false, " EVERY_THIRD("sliding_attention")},
        {INDEXED ", 'index_topk_freq': 3",
         INDEXED ", 'indexer_types': ['full', 'full', 'shared', 'shared', 'full', 'shared']"},
        {KIMI_K3("'linear_attn_config': {" KDA_SIZES
                 ", 'full_attn_layers': [3, 6], 'kda_layers': [1, 2, 4, 5]}"),
         KIMI_K3("'linear_attn_config': {" KDA_SIZES "}, " EVERY_THIRD("linear_attention"))},
        {"'like': 'kimi-k2'", "'like': 'kimi-k2', '_comment': 'as it is', 'num_key_value_heads': 64"},
    };
    for (int index = 0; index < COUNT_OF(alike); index++)
        assert_int_equal(stats_of(alike[index][0]).parameters, stats_of(alike[index][1]).parameters);
    // Two layers each trade a router and 20 experts for one dense feed-forward.
    assert_int_equal(stats_of(SPARSE).parameters - stats_of(SPARSE ", 'mlp_only_layers': [0, 1]").parameters,
                     2 * 512 * (20 + 3 * 20 * 96 - 3 * 1536));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_synonym_replaces_the_inherited_field),
        cmocka_unit_test(an_override_that_does_nothing_is_refused),
        cmocka_unit_test(a_structural_field_that_is_not_honoured_is_refused),
        cmocka_unit_test(an_unknown_architecture_is_named_with_a_next_step),
        cmocka_unit_test(forms_of_one_model_give_the_same_parameters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
