// The architectures that the one forward pass runs.
#include "engine/model/model.h"

static const struct architecture architectures[] = {
    {.name = "llama", .gating = GATING_SOFTMAX, .renormalises = true},
    {.name = "granitemoe", .gating = GATING_SOFTMAX, .renormalises = true},
    {.name = "qwen3", .head_norm = HEAD_NORM_EACH, .rope_pairs = ROPE_HALVES, .gating = GATING_SOFTMAX},
    {.name = "qwen3moe",
     .head_norm = HEAD_NORM_EACH,
     .rope_pairs = ROPE_HALVES,
     .gating = GATING_SOFTMAX,
     .renormalises = true},
    {.name = "olmoe", .head_norm = HEAD_NORM_ALL, .rope_pairs = ROPE_HALVES, .gating = GATING_SOFTMAX},
    {.name = "minimax-m2",
     .head_norm = HEAD_NORM_ALL,
     .rope_pairs = ROPE_HALVES,
     .gating = GATING_SIGMOID,
     .renormalises = true},
    {.name = "glm4moe",
     .head_norm = HEAD_NORM_EACH,
     .head_norm_is_optional = true,
     .rope_pairs = ROPE_HALVES,
     .gating = GATING_SIGMOID,
     .ffn_norm = "post_attention_norm"},
    {.name = "deepseek2", .gating = GATING_SOFTMAX, .latent_attention = true},
    {.name = "gpt-oss",
     .rope_pairs = ROPE_HALVES,
     .activation = GLU_CLAMPED_SWIGLU,
     .gating = GATING_SOFTMAX_OF_CHOSEN,
     .windows_even_layers = true,
     .has_sinks = true,
     .has_biases = true,
     .ffn_norm = "post_attention_norm"},
    {.name = "phi3", .rope_pairs = ROPE_HALVES, .gating = GATING_SOFTMAX, .fuses_matrices = true},
    {.name = "gemma",
     .rope_pairs = ROPE_HALVES,
     .activation = GLU_GEGLU,
     .gating = GATING_SOFTMAX,
     .scales_embedding = true},
};

const struct architecture *architecture_find(struct gguf_string name) {
    for (int index = 0; index < COUNT_OF(architectures); index++)
        if (gguf_string_equals(name, architectures[index].name)) return &architectures[index];
    return NULL;
}
