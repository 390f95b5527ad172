// The architectures that the one forward pass runs.
#include "engine/model/internal.h"

// clang-format off
static const struct architecture architectures[] = {
    {.name = "llama", .model_types = {"llama", "mistral", "mixtral"}, .gating = GATING_SOFTMAX,
     .renormalises = true},
    {.name = "granitemoe", .model_types = {"granitemoe"}, .gating = GATING_SOFTMAX, .renormalises = true},
    {.name = "qwen3", .model_types = {"qwen3"}, .qk_norm = QK_NORM_EACH_HEAD, .rope_pairs = ROPE_HALVES,
     .gating = GATING_SOFTMAX},
    {.name = "qwen3moe", .model_types = {"qwen3_moe"}, .qk_norm = QK_NORM_EACH_HEAD,
     .rope_pairs = ROPE_HALVES, .gating = GATING_SOFTMAX, .renormalises = true},
    {.name = "olmoe", .model_types = {"olmoe"}, .qk_norm = QK_NORM_ALL_HEADS, .rope_pairs = ROPE_HALVES,
     .gating = GATING_SOFTMAX},
    {.name = "minimax-m2", .model_types = {"minimax_m2"}, .qk_norm = QK_NORM_ALL_HEADS,
     .rope_pairs = ROPE_HALVES, .gating = GATING_SIGMOID, .renormalises = true},
    {.name = "glm4moe", .model_types = {"glm4_moe"}, .qk_norm = QK_NORM_EACH_HEAD,
     .qk_norm_is_optional = true, .rope_pairs = ROPE_HALVES, .gating = GATING_SIGMOID,
     .ffn_norm = "post_attention_norm"},
    {.name = "deepseek2", .model_types = {"deepseek_v2", "deepseek_v3", "kimi_k2"}, .gating = GATING_SOFTMAX,
     .mixer = MIXER_MLA},
    {.name = "gpt-oss", .model_types = {"gpt_oss"}, .rope_pairs = ROPE_HALVES,
     .activation = GLU_CLAMPED_SWIGLU, .gating = GATING_SOFTMAX_OF_CHOSEN, .full_attention_period = 2,
     .has_sinks = true, .has_biases = true, .has_mxfp4_experts = true, .ffn_norm = "post_attention_norm"},
    {.name = "phi3", .model_types = {"phi3"}, .rope_pairs = ROPE_HALVES, .gating = GATING_SOFTMAX,
     .fuses_matrices = true},
    {.name = "gemma", .model_types = {"gemma"}, .rope_pairs = ROPE_HALVES, .activation = GLU_GEGLU,
     .gating = GATING_SOFTMAX, .scales_embedding = true},
};
// clang-format on

const struct architecture *architecture_at(int index) {
    return index < COUNT_OF(architectures) ? &architectures[index] : NULL;
}
