// Translates a Hugging Face config.json into GGUF metadata, as llama.cpp's converter does.
#include "engine/model/internal.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// The fields that are copied as they are. Where several name one key, the first that is present counts.
static const struct {
    const char *key;
    enum gguf_kind kind;
    const char *fields[3];
    double absent; // 0 leaves the key out; REQUIRED is an error
} copied[] = {
    {"embedding_length", GGUF_U32, {"hidden_size"}, REQUIRED},
    {"vocab_size", GGUF_U32, {"vocab_size"}, REQUIRED},
    {"attention.head_count", GGUF_U32, {"num_attention_heads"}, REQUIRED},
    {"feed_forward_length", GGUF_U32, {"intermediate_size", "moe_intermediate_size"}, REQUIRED},
    {"context_length", GGUF_U32, {"max_position_embeddings"}, 131072},
    {"attention.layer_norm_rms_epsilon", GGUF_F32, {"rms_norm_eps"}, 1e-6},
    {"attention.q_lora_rank", GGUF_U32, {"q_lora_rank"}, 0},
    {"attention.kv_lora_rank", GGUF_U32, {"kv_lora_rank"}, 0},
    {"attention.sliding_window", GGUF_U32, {"sliding_window"}, 0},
    {"attention.scale", GGUF_F32, {"attention_multiplier"}, 0},
    {"rope.freq_base", GGUF_F32, {"rope_theta"}, 10000},
    {"expert_count", GGUF_U32, {"n_routed_experts", "num_experts", "num_local_experts"}, 0},
    {"expert_used_count", GGUF_U32, {"num_experts_per_tok", "experts_per_token"}, 0},
    {"expert_feed_forward_length", GGUF_U32, {"moe_intermediate_size", "intermediate_size"}, 0},
    {"expert_group_count", GGUF_U32, {"n_group"}, 0},
    {"expert_group_used_count", GGUF_U32, {"topk_group"}, 0},
    {"expert_weights_scale", GGUF_F32, {"routed_scaling_factor"}, 0},
    {"expert_weights_norm", GGUF_BOOL, {"norm_topk_prob"}, 0},
    {"leading_dense_block_count", GGUF_U32, {"first_k_dense_replace"}, 0},
    {"embedding_scale", GGUF_F32, {"embedding_multiplier"}, 0},
    {"residual_scale", GGUF_F32, {"residual_multiplier"}, 0},
    {"logit_scale", GGUF_F32, {"logits_scaling"}, 0},
};

// Keeps the first complaint, so that the fields read as a plain list.
struct translation {
    const json_t *fields, *rope;
    const struct architecture *architecture;
    struct gguf_writer *writer;
    struct error *error;
    bool failed;
};

// A null is as good as absent, and RoPE's fields may stand in an object of their own.
static const json_t *field(const struct translation *translation, const char *name) {
    const json_t *value = json_object_get(translation->rope, name);
    if (!value) value = json_object_get(translation->fields, name);
    return json_is_null(value) ? NULL : value;
}

static bool field_is(const struct translation *translation, const char *name, const char *text) {
    const char *value = json_string_value(field(translation, name));
    return value && strcmp(value, text) == 0;
}

static double number(struct translation *translation, const char *name, enum gguf_kind kind, double absent) {
    const json_t *value = field(translation, name);
    if (!value && absent != REQUIRED) return absent;
    if (kind == GGUF_BOOL && json_is_boolean(value)) return json_is_true(value);
    double read = json_is_number(value) && kind != GGUF_BOOL ? json_number_value(value) : -1;
    if (read >= 0 && (kind == GGUF_F32 ? read < 1e12 : read == floor(read) && read < 1 << 30)) return read;
    if (!translation->failed)
        error_set(translation->error, STATUS_BAD_INPUT, "field '%s' %s", name,
                  !value              ? "is missing"
                  : kind == GGUF_BOOL ? "must be true or false"
                  : kind == GGUF_U32  ? "must be a whole number, not negative or in quotes"
                                      : "must be a number, not negative or in quotes");
    translation->failed = true;
    return 1;
}

static double count(struct translation *translation, const char *name, double absent) {
    return number(translation, name, GGUF_U32, absent);
}

static void put(struct translation *translation, const char *key, enum gguf_kind kind, double value) {
    char name[128];
    snprintf(name, sizeof name, "%s.%s", translation->architecture->name, key);
    gguf_write_number(translation->writer, name, kind, value);
}

static void copy_fields(struct translation *translation) {
    for (int index = 0; index < COUNT_OF(copied); index++) {
        const char *name = copied[index].fields[0];
        for (int other = 1; other < COUNT_OF(copied->fields) && !field(translation, name); other++)
            if (copied[index].fields[other] && field(translation, copied[index].fields[other]))
                name = copied[index].fields[other];
        double value = number(translation, name, copied[index].kind, copied[index].absent);
        if (value != 0 || copied[index].absent != 0)
            put(translation, copied[index].key, copied[index].kind, value);
    }
    put(translation, "expert_shared_count", GGUF_U32, count(translation, "n_shared_experts", 0));
    enum gating gating =
        field_is(translation, "scoring_func", "sigmoid") ? GATING_SIGMOID : translation->architecture->gating;
    if (gating == GATING_SIGMOID) put(translation, "expert_gating_func", GGUF_U32, gating);
}

static void write_heads(struct translation *translation) {
    double heads = count(translation, "num_attention_heads", REQUIRED), key, value, rotated;
    if (translation->architecture->mixer == MIXER_MLA) {
        value = count(translation, "kv_lora_rank", REQUIRED);
        rotated = count(translation, "qk_rope_head_dim", REQUIRED);
        key = value + rotated;
        put(translation, "attention.head_count_kv", GGUF_U32, 1);
        put(translation, "attention.key_length_mla", GGUF_U32,
            count(translation, "qk_nope_head_dim", REQUIRED) + rotated);
        put(translation, "attention.value_length_mla", GGUF_U32, count(translation, "v_head_dim", REQUIRED));
        if (count(translation, "q_lora_rank", 0) == 0) put(translation, "attention.q_lora_rank", GGUF_U32, 0);
    } else {
        key = value =
            count(translation, "head_dim", count(translation, "hidden_size", REQUIRED) / fmax(1, heads));
        rotated = count(translation, "rotary_dim",
                        key * fmin(1, number(translation, "partial_rotary_factor", GGUF_F32, 1)));
        put(translation, "attention.head_count_kv", GGUF_U32,
            count(translation, "num_key_value_heads", heads));
    }
    put(translation, "attention.key_length", GGUF_U32, key);
    put(translation, "attention.value_length", GGUF_U32, value);
    put(translation, "rope.dimension_count", GGUF_U32, rotated);
}

static bool rope_is(const struct translation *translation, const char *kind) {
    return field_is(translation, "rope_type", kind) || field_is(translation, "type", kind);
}

static void write_rope_scaling(struct translation *translation) {
    if (!rope_is(translation, "yarn") && !rope_is(translation, "linear")) return;
    char key[64];
    snprintf(key, sizeof key, "%s.rope.scaling.type", translation->architecture->name);
    gguf_write_string(translation->writer, key, rope_is(translation, "yarn") ? "yarn" : "linear");
    put(translation, "rope.scaling.factor", GGUF_F32, number(translation, "factor", GGUF_F32, REQUIRED));
    put(translation, "rope.scaling.original_context_length", GGUF_U32,
        count(translation, "original_max_position_embeddings", 4096));
    if (translation->architecture->mixer == MIXER_MLA)
        put(translation, "rope.scaling.yarn_log_multiplier", GGUF_F32,
            0.1 * number(translation, "mscale_all_dim", GGUF_F32, 0));
}

static const struct architecture *find_model_type(const char *type) {
    const struct architecture *architecture;
    for (int index = 0; (architecture = architecture_at(index)); index++)
        for (int name = 0; name < COUNT_OF(architecture->model_types) && architecture->model_types[name];
             name++)
            if (strcmp(type, architecture->model_types[name]) == 0) return architecture;
    return NULL;
}

bool hf_config_write(const json_t *config, int layers, struct gguf_writer *writer,
                     struct optional_tensors *optional, struct error *error) {
    const json_t *text_part = json_object_get(config, "text_config"); // of a multimodal model
    struct translation translation = {
        .fields = text_part ? text_part : config, .writer = writer, .error = error};
    translation.rope =
        field(&translation, field(&translation, "rope_parameters") ? "rope_parameters" : "rope_scaling");
    const char *type = json_string_value(field(&translation, "model_type"));
    if (!type) return FAIL(error, STATUS_BAD_INPUT, "field 'model_type' is missing");
    translation.architecture = find_model_type(type);
    if (!translation.architecture)
        return FAIL(error, STATUS_BAD_INPUT, "unknown architecture: model_type '%.60s'", type);

    gguf_write_string(writer, "general.architecture", translation.architecture->name);
    gguf_write_string(writer, "tokenizer.ggml.model", "no_vocab");
    double full_layers = count(&translation, "num_hidden_layers", REQUIRED);
    put(&translation, "block_count", GGUF_U32, layers > 0 ? layers : full_layers);
    if (layers > 0) gguf_write_number(writer, FULL_LAYERS_KEY, GGUF_U32, full_layers);
    copy_fields(&translation);
    write_heads(&translation);
    write_rope_scaling(&translation);
    *optional = (struct optional_tensors){
        .own_lm_head =
            number(&translation, "tie_word_embeddings", GGUF_BOOL, strcmp(type, "gemma") == 0) == 0,
        .attention_biases = number(&translation, "attention_bias", GGUF_BOOL, 0) != 0,
        .qk_norms = number(&translation, "use_qk_norm", GGUF_BOOL, 0) != 0,
        .rope_divisors = rope_is(&translation, "llama3"),
    };
    return !translation.failed;
}
